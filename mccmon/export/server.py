"""The HTTP server. It renders only when asked, and from a snapshot, so it needs no lock on a task."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Self

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from mccmon.base.turns import turns
from mccmon.export.answers.routes import Questions
from mccmon.export.connections import ImpatientProtocol, bind
from mccmon.export.page.routes import page_routes
from mccmon.export.prometheus.render import render_metrics
from mccmon.export.status.render import render_status
from mccmon.snapshot import Snapshot

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_JSON_TYPE = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

Latest = Callable[[], Snapshot | None]
"""Gives the same object until there is a new one, and None while state is being restored."""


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
            _application(snapshot, routes),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            http=ImpatientProtocol,
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._server = _Uvicorn(config)

    def __enter__(self) -> Self:
        self._socket = bind(self._listen)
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


class _Rendering:
    """Renders a snapshot once, however many ask for it, and one at a time."""

    def __init__(self, latest: Latest, render: Callable[[Snapshot], bytes]) -> None:
        self._latest, self._render = latest, render
        self._lock = threading.Lock()
        self._rendered: Callable[[], Snapshot | None] = lambda: None
        """A weak reference, so that a page that is seldom asked for keeps no old snapshot in memory."""
        self._body = b""

    def __call__(self) -> bytes | None:
        with self._lock:
            if (snapshot := self._latest()) is None:
                return None
            if snapshot is not self._rendered():
                with turns.to_answer():
                    self._body, self._rendered = self._render(snapshot), weakref.ref(snapshot)
            return self._body


def _answer(body: bytes | None, media_type: str) -> Response:
    if body is None:
        return PlainTextResponse("Restoring the saved state.\n", 503, {"Retry-After": "1"})
    return Response(body, media_type=media_type, headers=_HEADERS)


def _application(latest: Latest, routes: Sequence[Route]) -> Starlette:
    process = CollectorRegistry()
    ProcessCollector(registry=process)
    task_metrics, document = _Rendering(latest, render_metrics), _Rendering(latest, render_status)

    def metrics(_: Request) -> Response:
        body = task_metrics()
        return _answer(body and body + generate_latest(process), _METRICS_TYPE)

    def status(_: Request) -> Response:
        return _answer(document(), _JSON_TYPE)

    # The probes run on the event loop, so that they never queue behind a rendering.
    async def healthy(_: Request) -> Response:
        if (snapshot := latest()) is None or snapshot.healthy:
            return PlainTextResponse("Healthy.\n")
        return PlainTextResponse("A task has stopped working. See the log.\n", 503)

    async def alive(_: Request) -> Response:
        if (snapshot := latest()) is None or not any(why.hung for why in snapshot.stopped.values()):
            return PlainTextResponse("Alive.\n")
        return PlainTextResponse("A task is hung, and only a restart ends that.\n", 503)

    async def ready(_: Request) -> Response:
        if (snapshot := latest()) is not None and snapshot.ready:
            return PlainTextResponse("Ready.\n")
        return PlainTextResponse("Not caught up yet.\n", 503)

    compressed = [Middleware(GZipMiddleware, compresslevel=1)]
    return Starlette(
        routes=[
            Route("/metrics", metrics),
            Route("/api/v1/status", status, middleware=compressed),
            Route("/-/healthy", healthy),
            Route("/-/alive", alive),
            Route("/-/ready", ready),
            *page_routes(latest),
            *Questions(latest).routes(),
            *routes,
        ]
    )
