"""What was filled in or typed on a PDF's page, which is no part of the page's own text."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field

import pypdfium2
from pypdfium2 import raw

from perdure.formats.layout.geometry import Box, Text
from perdure.formats.pdf.frames import Frame

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_NO_COMMENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)


@dataclass
class Annotations:
    words: list[Text] = field(default_factory=list)
    comments: int = 0
    attachments: int = 0


def read_annotations(page: pypdfium2.PdfPage, frame: Frame, size: float) -> Annotations:
    """Values are set in type of `size`, where their fields stand."""
    found = Annotations()
    rectangle = raw.FS_RECTF()
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind not in _NO_COMMENT and not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            raw.FPDFAnnot_GetRect(annotation, rectangle)
            left, right = sorted((rectangle.left, rectangle.right))
            bottom, top = sorted((rectangle.bottom, rectangle.top))
            box = frame.box(left, bottom, right, top)
            contents = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            if kind == raw.FPDF_ANNOT_WIDGET:
                found.words += _set(_value(page.formenv, annotation), box, size)
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                found.words += _set(contents, box, size)
            elif kind == raw.FPDF_ANNOT_FILEATTACHMENT:
                found.attachments += 1
            elif contents.strip():
                found.comments += 1
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _string(getter: Callable[..., int], *arguments: object) -> str:
    length = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(length)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), length)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _value(form: object, widget: object) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind == -1:  # Merging PDFs often keeps the fields and loses the form.
        value = _string(raw.FPDFAnnot_GetStringValue, widget, b"V")
        state = _string(raw.FPDFAnnot_GetStringValue, widget, b"AS")
        flags = ctypes.c_float()
        raw.FPDFAnnot_GetNumberValue(widget, b"Ff", flags)
        if int(flags.value) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
            return ""
        return value if not state else "☐" if state == "Off" else "☒"
    if kind in _TICKED:
        return "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
    if kind in _CHOSEN:
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, widget, at)]
        if chosen:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in chosen)
    elif (
        kind != raw.FPDF_FORMFIELD_TEXTFIELD
        or raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)


def _set(value: str, box: Box, size: float) -> list[Text]:
    text = " ".join(value.split())
    top = box.top + min((box.height - size) / 2, 0.7 * size)
    right = min(box.right - 1, box.left + 2 + 0.5 * size * len(text))
    return [Text(box.left + 1, top, max(right, box.left + 2), top + size, text, space_end=right)] if text else []
