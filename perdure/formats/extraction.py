"""The xberg library, set up to stay offline and keep nothing."""

import asyncio
from typing import Any


def extract(name: str, data: bytes) -> Any:
    import xberg

    config = xberg.ExtractionConfig(
        output_format="markdown",
        # Its cache would keep users' documents on disk, and its OCR would download models.
        use_cache=False,
        disable_ocr=True,
        escape_markdown=False,
        enable_quality_processing=False,
        pages=xberg.PageConfig(extract_pages=True),
        content_filter=xberg.ContentFilterConfig(include_footnotes=True, strip_repeating_text=False),
        # Some sites wrap the whole page in a form.
        html_options=xberg.ConversionOptions(
            extract_metadata=False, skip_images=True, preprocessing=xberg.PreprocessingOptions(remove_forms=False)
        ),
        security_limits=xberg.SecurityLimits(max_compression_ratio=2000, max_table_cells=5_000_000),
    )
    return asyncio.run(xberg.extract(xberg.ExtractInput(kind="bytes", bytes=data, filename=name), config)).results[0]
