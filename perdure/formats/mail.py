"""Email, as saved by any program (.eml) or by Outlook (.msg), with its attachments."""

import email
import email.policy
import io
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from perdure.formats import markdown
from perdure.formats.embedded import MAX_DEPTH, Embedded
from perdure.formats.reading import Reading
from perdure.formats.rtf_html import unwrapped_html, wraps_html
from perdure.formats.text import decode_text
from perdure.formats.webpages import read_html
from perdure.spec.errors import Fault

_FIELDS = ("From", "To", "Cc", "Date")
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


@dataclass
class _Letter:
    embedded: Embedded
    subject: str
    fields: dict[str, str]
    body: list[str] = field(default_factory=list)
    attached: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def add_body(self, reading: Reading) -> None:
        self.body += [_demoted(text, 1) for _, text in reading.parts]
        self.unread += reading.unread

    def add_file(self, name: str, media_type: str, data: bytes) -> None:
        suffix = PurePosixPath(name).suffix or mimetypes.guess_extension(media_type) or ".bin"
        name = " ".join(name.split()) or f"unnamed{suffix}"
        place = f"Attachment {name}"
        if (mimetypes.guess_type(f"file{suffix}")[0] or media_type).startswith("image/"):
            self.add_texts(name, [self.embedded.picture(data, place, self.unread)])
        else:
            self.add_texts(name, self.embedded.file(f"file{suffix}", data, place, self.unread))

    def add_texts(self, name: str, texts: list[str]) -> None:
        for at, text in enumerate(filter(None, texts)):
            self.attached.append(f"{'' if at else markdown.heading(2, name)}\n\n{_demoted(text, 2)}".strip())

    def reading(self) -> Reading:
        fields = {"Subject": self.subject} | self.fields
        lines = "\n".join(f"{name}: {' '.join(value.split())}" for name, value in fields.items() if value.strip())
        first = markdown.joined([markdown.heading(1, self.subject[: markdown.MAX_HEADING]), lines, *self.body])
        return Reading([(None, text) for text in (first, *self.attached)], unread=self.unread)


def _demoted(text: str, levels: int) -> str:
    """Its headings go below the subject, or the attachment's name. Code is left alone."""
    pattern = re.compile(r"^```.*?^```|^(#{1,6})(?= |$)", re.MULTILINE | re.DOTALL)
    return pattern.sub(lambda found: "#" * min(6, len(found[1]) + levels) if found[1] else found[0], text)


def _plain(text: str) -> Reading:
    return Reading([(None, markdown.paragraph(text.replace("\r\n", "\n")))])


def _leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    """Of a body that is given in several forms only the richest, which keeps its tables."""
    if part.get_content_maintype() != "multipart" or part.get_content_type() in _ENCRYPTED:
        yield part
        return
    children: list[Any] = list(part.iter_parts())
    if part.get_content_subtype() == "alternative":
        forms = [child for child in children if child.get_content_type() in ("text/plain", "text/html")]
        has_richer = any(child.is_multipart() for child in children)
        best = None if has_richer else max(forms, key=_richness, default=None)
        children = [child for child in children if child is best or not any(child is form for form in forms)]
    for child in children:
        yield from _leaves(child)


def _richness(part: EmailMessage) -> tuple[bool, bool]:
    return bool(_bytes(part).strip()), part.get_content_subtype() == "html"


def _bytes(part: EmailMessage) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _decoded(data: bytes, codec: str) -> str:
    try:
        return data.decode(codec)
    except (UnicodeError, LookupError):  # Senders often name the wrong one.
        return decode_text(data)


def _text(part: EmailMessage) -> str:
    charset = part.get_content_charset() or "ascii"
    text = _decoded(_bytes(part), {"iso-8859-1": "cp1252", "gb2312": "gb18030"}.get(charset, charset))
    if part.get_param("format") == "flowed":
        return re.sub(r" \r?\n(?![>\r\n])", "" if part.get_param("delsp") == "yes" else " ", text)
    return text


def _field(message: EmailMessage, name: str) -> str:
    """As it was written, with its encoded words decoded. Parsing it as addresses would fail on many real ones."""
    written = next((value for key, value in message.raw_items() if key.lower() == name.lower()), "")
    return str(email.policy.default.header_fetch_parse("Subject", written))


def _read_eml(data: bytes, embedded: Embedded) -> Reading:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default)
    if not message.keys():
        raise Fault("unreadable_document", "The file is not an email: it has no header lines.")
    letter = _Letter(embedded, _field(message, "Subject"), {name: _field(message, name) for name in _FIELDS})
    for part in _leaves(message):
        kind = part.get_content_type()
        name = part.get_filename() or ""
        if kind in _ENCRYPTED:
            letter.unread.append("The body: it is encrypted, or wrapped in its signature.")
        elif kind == "text/html" and not name:
            letter.add_body(read_html(_text(part), embedded))
        elif kind in ("text/plain", "multipart/mixed") and not name:
            letter.add_body(_plain(_text(part)))
        elif part.is_multipart():
            enclosed: Any = part.get_payload()
            inner = b"\n".join(child.as_bytes() for child in enclosed)
            letter.add_file(f"{name.removesuffix('.eml') or 'message'}.eml", kind, inner)
        elif kind not in _SIGNATURES:
            letter.add_file(name, kind, _bytes(part))
    return letter.reading()


def _property(storage: Any, *ids: int, codec: str = "ascii") -> str:
    """The first of these texts that it has. `codec` is that of its 8-bit ones, which may be named wrongly."""
    streams = {stream.name: stream.bytes_ for stream in storage.streams}
    for id in ids:
        if wide := streams.get(f"__substg1.0_{id:04X}001F"):
            return str(wide.decode("utf-16-le", "replace").rstrip("\0"))
        if narrow := streams.get(f"__substg1.0_{id:04X}001E") or streams.get(f"__substg1.0_{id:04X}0102"):
            return _decoded(narrow.rstrip(b"\0"), codec)
    return ""


def _wrapped_page(packed: bytes | None) -> str:
    """Outlook often keeps a page only inside the RTF body. The plain body beside it has lost its tables."""
    from compressed_rtf import decompress

    try:
        rtf = decompress(packed) if packed else b""
        return unwrapped_html(rtf) if wraps_html(rtf) else ""
    except Exception:  # The library raises nothing narrower for a damaged body, and the plain one may be whole.
        return ""


def _outlook_letter(storage: Any, embedded: Embedded) -> _Letter:
    from oxmsg import Message
    from oxmsg.domain import constants as ids

    sent = email.message_from_string(
        re.sub(r"\AMicrosoft Mail.*\n", "", _property(storage, ids.PID_TRANSPORT_MESSAGE_HEADERS)),
        policy=email.policy.default,
    )
    properties = Message(storage).properties
    text_of = partial(_property, storage, codec=f"cp{properties.int_prop_value(ids.PID_MESSAGE_CODEPAGE)}")
    submitted = properties.date_prop_value(ids.PID_CLIENT_SUBMIT_TIME)
    address = text_of(ids.PID_SENDER_SMTP_ADDRESS, ids.PID_SENDER_EMAIL_ADDRESS)
    stored = {
        "From": text_of(ids.PID_SENDER_NAME) + (f" <{address}>" if "@" in address else ""),
        "To": text_of(ids.PID_DISPLAY_TO),
        "Cc": text_of(ids.PID_DISPLAY_CC),
        "Date": str(submitted) if submitted and submitted.year > 1601 else "",
    }
    fields = {name: _field(sent, name) or value for name, value in stored.items()}
    letter = _Letter(embedded, text_of(ids.PID_SUBJECT), fields)
    packed = properties.binary_prop_value(ids.PID_RTF_COMPRESSED)
    if page := _property(storage, ids.PID_HTML) or _wrapped_page(packed):
        letter.add_body(read_html(page, embedded))
    elif text := text_of(ids.PID_BODY).strip():
        letter.add_body(_plain(text))
    elif packed:
        from compressed_rtf import decompress

        letter.body += embedded.file("body.rtf", decompress(packed), "The body", letter.unread)
    return letter


def _outlook(storage: Any, embedded: Embedded, depth: int = 0) -> Reading:
    from oxmsg.attachment import Attachment
    from oxmsg.domain import constants as ids

    letter = _outlook_letter(storage, embedded)
    for held in storage.iter_attachment_storages():
        name = _property(held, ids.PID_ATTACH_LONG_FILENAME, ids.PID_ATTACH_FILENAME, ids.PID_DISPLAY_NAME)
        media_type = _property(held, ids.PID_ATTACH_MIME_TAG)
        inner = next((found for found in held.storages if _make_whole(found)), None)
        if (content := Attachment(held).file_bytes) is not None:
            letter.add_file("message.eml" if media_type == "multipart/signed" else name, media_type, content)
        elif inner and depth < MAX_DEPTH:
            reading = _outlook(inner, embedded, depth + 1)
            letter.add_texts(name or "message", [text for _, text in reading.parts])
            letter.unread += [f"Attachment {name}: {cause}" for cause in reading.unread]
        else:
            letter.unread.append(f"Attachment {name}: it is a link, or an object that cannot be read.")
    return letter.reading()


def _make_whole(storage: Any) -> bool:
    """False if it is no message. An attached one lacks the last 8 bytes of a file's header ([MS-OXMSG] 2.4.1.2)."""
    for stream in storage.streams:
        if stream.name == "__properties_version1.0":
            stream.bytes_ = stream.bytes_[:24] + bytes(8) + stream.bytes_[24:]
            return True
    return False


def read_mail(data: bytes, embedded: Embedded) -> Reading:
    from olefile import MAGIC, OleFileIO
    from oxmsg.storage import Storage

    if not data.startswith(MAGIC):
        return _read_eml(data, embedded)
    with OleFileIO(io.BytesIO(data)) as file:
        return _outlook(Storage.from_ole(file), embedded)
