"""What each address answers. Every answer is made from a snapshot, so none needs a lock on a task."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.text import listing
from mccmon.base.turns import turns
from mccmon.export.page.data import page_data
from mccmon.export.page.render import chart_library, render_page
from mccmon.export.prometheus.render import render_metrics
from mccmon.export.status.render import render_status
from mccmon.query.answer import answer
from mccmon.query.gate import gate
from mccmon.query.question import BadQuestion, GateQuestion, Question
from mccmon.snapshot import Snapshot, TaskSnapshot

Latest = Callable[[], Snapshot | None]
"""Gives the same object until there is a new one, and None while state is being restored."""

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_JSON_TYPE = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_RETRY = {"Retry-After": "1"}
_COMPRESSED = [Middleware(GZipMiddleware, compresslevel=1)]
_RESTORING = "Restoring the saved state."
_MOST_WAITING = 32
_ATTEMPTS = 4
_UNTIL_THE_NEXT_SNAPSHOT = 0.5


def routes_for(latest: Latest) -> list[Route]:
    return [*_documents(latest), *_probes(latest), *_page(latest), *_questions(latest)]


def _documents(latest: Latest) -> list[Route]:
    process = CollectorRegistry()
    ProcessCollector(registry=process)
    task_metrics, document = _Rendering(latest, render_metrics), _Rendering(latest, render_status)

    def respond(body: bytes | None, media_type: str) -> Response:
        if body is None:
            return PlainTextResponse(f"{_RESTORING}\n", 503, _RETRY)
        return Response(body, 200, _HEADERS, media_type)

    def metrics(_: Request) -> Response:
        body = task_metrics()
        return respond(body and body + generate_latest(process), _METRICS_TYPE)

    def status(_: Request) -> Response:
        return respond(document(), _JSON_TYPE)

    return [Route("/metrics", metrics), Route("/api/v1/status", status, middleware=_COMPRESSED)]


def _probes(latest: Latest) -> list[Route]:
    """They run on the event loop, so that they never queue behind a rendering."""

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

    return [Route("/-/healthy", healthy), Route("/-/alive", alive), Route("/-/ready", ready)]


def _page(latest: Latest) -> list[Route]:
    queue = _Queue("page", latest)

    def page(_: Request) -> Response:
        return Response(render_page(), 200, _HEADERS, "text/html")

    async def figures(request: Request) -> Response:
        def work(snapshot: Snapshot) -> object:
            with turns.to_answer():
                return page_data(snapshot, request.query_params)

        return await queue.respond(work)

    def charts(_: Request) -> Response:
        headers = {"Cache-Control": "max-age=31536000, immutable"}
        return Response(chart_library(), 200, headers, "text/javascript")

    return [
        Route("/", page),
        Route("/api/v1/page", figures, middleware=_COMPRESSED),
        Route("/static/bokeh.js", charts),
    ]


def _questions(latest: Latest) -> list[Route]:
    queue = _Queue("questions", latest)

    def route(path: str, parse: Callable[..., Any], ask: Callable[[TaskSnapshot, Any], object]) -> Route:
        async def respond(request: Request) -> Response:
            name = request.query_params.get("task")
            try:  # A bad question is refused without waiting its turn.
                question = parse(request.query_params.multi_items())
                _task(_restored(latest), name)
            except (BadInput, Unavailable) as error:
                return _refusal(error)
            return await queue.respond(lambda snapshot: ask(_task(snapshot, name), question))

        return Route(path, respond, middleware=_COMPRESSED)

    return [route("/api/v1/query", Question.parse, answer), route("/api/v1/gate", GateQuestion.parse, gate)]


def _task(snapshot: Snapshot, name: str | None) -> TaskSnapshot:
    tasks = {task.name: task for task in snapshot.tasks}
    if name in tasks or (not name and len(tasks) == 1):
        return tasks[name] if name else snapshot.tasks[0]
    if name and name in snapshot.stopped:
        raise Unavailable(f"The task has stopped. {snapshot.stopped[name].reason}")
    if not tasks:
        raise Unavailable("No task has its counts here. In a cluster, ask the member that leads the task.")
    raise BadQuestion("task", f"choose one of {listing([*tasks], 20)}")


def _restored(latest: Latest) -> Snapshot:
    if (snapshot := latest()) is None:
        raise Unavailable(_RESTORING)
    return snapshot


def _refusal(error: BadInput | Unavailable) -> Response:
    status, headers = (400, _HEADERS) if isinstance(error, BadInput) else (503, _HEADERS | _RETRY)
    return Response(msgspec.json.encode({"error": str(error)}), status, headers, _JSON_TYPE)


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


class _Queue:
    """Answers one request at a time, in JSON, on a thread of its own, so that no scrape waits for it."""

    def __init__(self, name: str, latest: Latest) -> None:
        self._latest = latest
        self._thread = ThreadPoolExecutor(1, name)
        self._waiting = 0

    async def respond(self, work: Callable[[Snapshot], object]) -> Response:
        self._waiting += 1
        try:
            _restored(self._latest)
            if self._waiting > _MOST_WAITING:
                raise Unavailable(f"{_MOST_WAITING} questions are waiting already. Ask again.")
            return Response(await self._body(work), 200, _HEADERS, _JSON_TYPE)
        except (BadInput, Unavailable) as error:
            return _refusal(error)
        finally:
            self._waiting -= 1

    async def _body(self, work: Callable[[Snapshot], object]) -> bytes:
        """If the remembered ids move while they are read, a newer snapshot is asked."""

        def attempt() -> bytes:
            return msgspec.json.encode(work(_restored(self._latest)))

        loop = asyncio.get_running_loop()
        for _ in range(_ATTEMPTS - 1):
            try:
                return await loop.run_in_executor(self._thread, attempt)
            except Unavailable:
                await asyncio.sleep(_UNTIL_THE_NEXT_SNAPSHOT)
        return await loop.run_in_executor(self._thread, attempt)
