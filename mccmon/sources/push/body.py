"""The body of a request → messages.

A CloudEvent takes the form that it has on Kafka in binary mode, whichever mode it came in: its data is the
value, and each attribute is a `ce_` header. So the same mapping and presets read it.
"""

import base64
import codecs
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes

import msgspec
from kafka.record.util import encode_varint

from mccmon.base.errors import BadInput

Pieces: TypeAlias = Sequence[bytes | msgspec.Raw]

_document = msgspec.json.Decoder(msgspec.Raw).decode
_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)


def split_body(body: bytes, headers: Mapping[str, str]) -> tuple[Pieces, Pieces]:
    """Each message's value, and each one's headers if they have any. Raises BadInput."""
    structured = headers.get("content-type", "").lower().startswith("application/cloudevents")
    if "ce-id" in headers and not structured:
        attributes = {name[3:]: text for name, text in headers.items() if name.startswith("ce-")}
        decoded = {name: unquote_to_bytes(text.encode("latin-1")) for name, text in attributes.items()}
        return [body], [_as_headers(decoded)]
    try:
        values = _documents(body.removeprefix(codecs.BOM_UTF8).strip())
        if not structured:
            return values, []
        events = [_unwrap(_object(value)) for value in values]
    except _UNREADABLE as error:
        expected = (
            "a CloudEvent or an array of them" if structured else "a JSON object, an array or JSON Lines"
        )
        raise BadInput(f"The body cannot be read ({error}). Send {expected}.") from None
    return [value for value, _ in events], [attributes for _, attributes in events]


def _documents(body: bytes) -> Pieces:
    """The body shows its own form, since tools such as curl claim another content type unless told."""
    try:
        return _array(body) if body.startswith(b"[") else [_document(body)] if body else []
    except msgspec.DecodeError:
        if (lenient := _loosely(body)) is not None:
            return [
                json.dumps(each).encode() for each in (lenient if isinstance(lenient, list) else [lenient])
            ]
        lines = [*filter(None, map(bytes.strip, body.splitlines()))]
        if body.startswith(b"[") or not any(isinstance(_loosely(line), dict) for line in lines):
            raise
        return lines  # As in a file, a bad line is rejected alone, when it is decoded.


def _loosely(text: bytes) -> Any:
    """JSON as Python writes it, with NaN, Infinity or half an emoji. None if it is not even that."""
    with suppress(*_UNREADABLE):
        return json.loads(text.decode())
    return None


def _unwrap(event: dict[str, msgspec.Raw]) -> tuple[bytes, bytes]:
    data, encoded = event.pop("data", b"null"), event.pop("data_base64", b"null")
    if (text := msgspec.json.decode(encoded, type=str | None)) is not None:
        data = base64.b64decode(text, validate=True)
    attributes: dict[str, Any] = {name: msgspec.json.decode(raw) for name, raw in event.items()}
    texts = {
        name: value.encode() if isinstance(value, str) else bytes(event[name])
        for name, value in attributes.items()
        if value is not None
    }
    return bytes(data), _as_headers(texts)


def _as_headers(attributes: Mapping[str, bytes]) -> bytes:
    """The attributes in the form that `Messages.headers` has."""
    written = bytearray()
    encode_varint(len(attributes), written.append)
    for name, value in attributes.items():
        for text in (f"ce_{name}".encode(), value):
            encode_varint(len(text), written.append)
            written += text
    return bytes(written)
