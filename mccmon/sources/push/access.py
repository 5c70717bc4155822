"""Whether a request carries a source's token."""

import base64
import hmac
from contextlib import suppress

from mccmon.base.errors import BadInput
from mccmon.settings.source import SourceSettings


def token_of(source: SourceSettings) -> bytes:
    """Raises BadInput if there is none, so that an empty file admits nobody."""
    assert source.push is not None
    token, file = source.push.token, source.push.token_file
    try:
        text = file.read_text("utf-8-sig", "replace") if file else token.get_secret_value() if token else ""
    except OSError as error:
        raise BadInput(
            f"{source.label}: {file} cannot be read ({error.strerror}). Check `token_file`."
        ) from None
    if not text.strip():
        raise BadInput(f"{source.label}: {file or '`token`'} is empty. Put a long random token there.")
    return text.strip().encode()


def admits(source: SourceSettings, authorization: str) -> bool:
    """The token may also be a Basic password: KServe's logger sets no headers, but sends that of its URL."""
    scheme, _, credentials = authorization.partition(" ")
    shown = credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            shown = base64.b64decode(credentials).partition(b":")[2]
    return hmac.compare_digest(shown, token_of(source))
