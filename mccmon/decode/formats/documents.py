"""Messages → documents, in such a way that a bad one never touches its neighbours."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from mccmon.decode.rejects import RejectReason
from mccmon.decode.values.column import Values
from mccmon.decode.values.packed import lists_of, pack_chunks

Read = Callable[[bytes], Any]
"""Makes a document of one message."""

_CHUNK = 800
"""Messages at a time, so that their objects stay in the processor's cache."""
_unpack = msgspec.msgpack.Decoder(list[bytes]).decode


def split(texts: Values) -> list[bytes]:
    """Each text as a bytes object. msgspec makes them faster than slicing would."""
    return _unpack(lists_of(texts, np.array([len(texts)])).data.data)


def read_each(texts: Values, read: Read) -> Values:
    reasons: dict[int, RejectReason] = {}

    def chunk(first: int) -> list[Any]:
        messages, documents = split(texts[first : first + _CHUNK]), list[Any]()
        results = map(read, messages)
        while len(documents) < len(messages):
            try:
                documents.extend(results)  # It keeps what it had when a message raises.
            except Exception as error:  # Each library has many ways of saying that bytes make no sense.
                too_deep = isinstance(error, RecursionError)
                reasons[first + len(documents)] = (
                    RejectReason.TOO_DEEP if too_deep else RejectReason.MALFORMED
                )
                documents.append(None)
        return documents

    values = pack_chunks(map(chunk, range(0, len(texts), _CHUNK)))
    if reasons:
        values.kind[list(reasons)] = list(reasons.values())
    return values
