"""Small PDFs, drawn from a description. Places are in points from the top left of an A4 page."""

import io
import textwrap

import pypdfium2

HEIGHT = 842
FONTS = {"F": "Helvetica", "B": "Helvetica-Bold", "M": "Courier"}


def text(x, y, words, size=10, font="F"):
    escaped = words.replace("(", "\\(").replace(")", "\\)")
    return f"BT /{font} {size} Tf {x} {HEIGHT - y} Td ({escaped}) Tj ET\n"


def flush_right(x, y, figure, size=10):
    return text(x - size * sum(0.278 if sign in ".," else 0.556 for sign in figure), y, figure, size)


def lines(x, y, texts, pitch=12, **style):
    return "".join(text(x, y + pitch * at, words, **style) for at, words in enumerate(texts))


def paragraph(x, y, words, width, **style):
    return lines(x, y, textwrap.wrap(words, width), **style)


def rule(x, y, right, bottom):
    return f"{x} {HEIGHT - y} m {right} {HEIGHT - bottom} l S\n"


def rows(xs, y, cells, pitch=18, **style):
    """A cell may hold several lines."""
    return "".join(
        lines(x + 4, y + pitch * at, cell.split("\n"), **style)
        for at, row in enumerate(cells)
        for x, cell in zip(xs, row, strict=False)
        if cell
    )


def grid(xs, y, cells, pitch=18):
    top, bottom = y - 12, y - 12 + pitch * len(cells)
    across = "".join(rule(xs[0], level, xs[-1], level) for level in range(top, bottom + 1, pitch))
    return rows(xs, y, cells, pitch) + across + "".join(rule(x, top, x, bottom) for x in xs)


def widget(x, y, entries, width=150):
    return f"<</Type/Annot/Subtype/Widget/Rect[{x} {HEIGHT - y - 4} {x + width} {HEIGHT - y + 12}]{entries}>>"


def pdf(*pages, annotations=(), has_form=True, page_entries=""):
    """The annotations are on the first page."""
    fonts = "".join(
        f"/{key}<</Type/Font/Subtype/Type1/BaseFont/{name}/Encoding/WinAnsiEncoding>>" for key, name in FONTS.items()
    )
    listed = " ".join(f"{3 + 2 * len(pages) + at} 0 R" for at in range(len(annotations)))
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    form = f"/AcroForm<</Fields[{listed}]>>" if annotations and has_form else ""
    objects = [f"<</Type/Catalog/Pages 2 0 R{form}>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for at, stream in enumerate(pages):
        entries = f"/Resources<</Font<<{fonts}>>>>/Annots[{'' if at else listed}]{page_entries}"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 {HEIGHT}]/Contents {4 + 2 * at} 0 R{entries}>>")
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{number} 0 obj\n{item}\nendobj\n" for number, item in enumerate([*objects, *annotations], 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("cp1252")


def picture(data, height=HEIGHT):
    """The top of the first page."""
    return pypdfium2.PdfDocument(data)[0].render(scale=2, crop=(0, HEIGHT - height, 0, 0)).to_pil().convert("RGB")


def scan(data, height, skew=0):
    picture(data, height).rotate(skew, resample=3, fillcolor="white").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def with_picture(data, image, x, y):
    document = pypdfium2.PdfDocument(data)
    page = document[0]
    placed = pypdfium2.PdfImage.new(document)
    placed.set_bitmap(pypdfium2.PdfBitmap.from_pil(image))
    placed.set_matrix(pypdfium2.PdfMatrix(image.width / 2, 0, 0, image.height / 2, x, HEIGHT - y - image.height / 2))
    page.insert_obj(placed)
    page.gen_content()
    document.save(out := io.BytesIO())
    return out.getvalue()
