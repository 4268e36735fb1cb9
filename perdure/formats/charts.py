"""A chart as a table of the values that it draws."""

import re
from contextlib import suppress

from perdure.formats import markdown
from perdure.formats.packages import Element, attribute, drawn_text


def _shown(value: str, code: str) -> str:
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    with suppress(ValueError, OverflowError):
        number = float(value)
        if is_date_format(code):
            return str(from_excel(number)).removesuffix(" 00:00:00")
        if "%" in re.sub(r'"[^"]*"|\\.', "", code):
            return f"{number * 100:.12g}%"
        currency = re.search(r"\[\$([^\]-]+)|(?<!\[)([$€£¥₹])", code)
        return f"{(currency[1] or currency[2]) if currency else ''}{number:.15g}"
    return value


def _points(series: Element, *names: str, code: str = "") -> dict[int, str]:
    """By their positions, since a point with no value is not stored. Nested categories are joined."""
    source = next(series.iterchildren(*(f"{{*}}{name}" for name in names)), None)
    if source is None:
        return {}
    is_numeric = next(source.iter("{*}numCache", "{*}numLit"), None) is not None
    code = code or source.findtext(".//{*}formatCode", "")
    inner, *outer = (
        {int(point.get("idx", 0)): point.findtext("{*}v", "") for point in level.iter("{*}pt")}
        for level in list(source.iter("{*}lvl")) or [source]
    )
    points = {at: _shown(value, code) if is_numeric else value for at, value in inner.items()}
    for level in outer:
        group = ""
        for at in sorted(points):
            group = level.get(at, group)
            points[at] = f"{group} {points[at]}".strip()
    return points


def _title(element: Element) -> str:
    title = None if element is None else element.find("{*}title")
    return "" if title is None else drawn_text(title) or str(title.findtext(".//{*}v", ""))


def _label_format(series: Element) -> str:
    shown = series.find("{*}dLbls/{*}numFmt")
    is_share = attribute(series.find("{*}dLbls/{*}showPercent"), "val") in ("1", "true")
    is_own = attribute(shown, "sourceLinked") in ("0", "false")
    return (attribute(shown, "formatCode") or "") if is_own and not is_share else ""


def chart_markdown(chart: Element) -> str:
    """Empty if the file holds no values for it."""
    # Series share a table as long as they share their categories.
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    categories: dict[int, str] = {}
    for series in chart.iter("{*}ser"):
        categories = _points(series, "cat", "xVal") or categories
        name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v"))
        if values := _points(series, "val", "yVal", code=_label_format(series)):
            tables.setdefault(tuple(categories.items()), []).append((name, values))
    titles = [_title(chart.find("{*}chart")), *map(_title, chart.iter("{*}valAx"))]
    corner = _title(next(chart.iter("{*}catAx", "{*}dateAx"), None))
    written = []
    for pairs, columns in tables.items():
        names = dict(pairs)
        places = sorted({at for _, values in columns for at in values})
        rows = [[names.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)] for at in places]
        written.append(markdown.table(list(filter(None, titles)), [corner, *(name for name, _ in columns)], rows))
    return "\n\n".join(written)
