"""The HTTP server: where it listens, and how long it waits for a client."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from typing import Self
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from mccmon.base.errors import BadInput, Failure
from mccmon.export.routes import Latest, routes_for

PATIENCE_SECONDS = 60


class _Uvicorn(uvicorn.Server):
    """The stock one wakes ten times a second, which would be a quarter of an idle mccmon's CPU time."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = threading.Event()

    async def main_loop(self) -> None:
        while not (await self.on_tick(0) or await asyncio.to_thread(self.stopping.wait, 5)):
            pass


class Server:
    """Serves from a thread of its own while it is entered."""

    url: str

    def __init__(self, listen: str, snapshot: Latest, routes: Sequence[Route] = ()) -> None:
        self._listen = listen
        config = uvicorn.Config(
            Starlette(routes=[*routes_for(snapshot), *routes]),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            http=_ImpatientProtocol,
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._server = _Uvicorn(config)

    def __enter__(self) -> Self:
        self._socket = _bind(self._listen)
        host, port = self._socket.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), name="http", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stopping.set()
        self._thread.join()
        self._socket.close()


class _ImpatientProtocol(H11Protocol):
    """Drops a connection on which no exchange completes for a minute.

    uvicorn itself waits for good for a client that says nothing, sends half a request, or never reads.
    """

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._renew_deadline()

    def on_response_complete(self) -> None:
        self._renew_deadline()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _renew_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(PATIENCE_SECONDS, self.transport.abort)


def _bind(listen: str) -> socket.socket:
    try:
        address = urlsplit(f"//{listen}")
        if address.port is None or address.netloc != listen:
            raise ValueError(listen)
    except ValueError:
        raise BadInput(
            f'listen: "{listen}" is not an address. Write HOST:PORT, such as 127.0.0.1:10622.'
        ) from None
    host = address.hostname or ""
    try:
        listener = socket.create_server(
            (host, address.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror or error).partition(" (")[0]
        raise Failure(f"Cannot listen on {listen}: {cause}. Choose another address with --listen.") from None
    # Connections inherit this. Without it a short answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
