"""`/api/v1/query` and `/api/v1/gate`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.text import listing
from mccmon.query.answer import answer
from mccmon.query.gate import gate
from mccmon.query.question import BadQuestion, GateQuestion, Question
from mccmon.snapshot import Snapshot, TaskSnapshot

_MOST_WAITING = 32
_ATTEMPTS = 4
_UNTIL_THE_NEXT_SNAPSHOT = 0.5
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Questions:
    """It answers one at a time, on a thread of its own, so that neither reading nor a scrape waits for it."""

    def __init__(self, latest: Callable[[], Snapshot | None]) -> None:
        self._latest = latest
        self._thread = ThreadPoolExecutor(1, "questions")
        self._waiting = 0

    def routes(self) -> list[Route]:
        async def query(request: Request) -> Response:
            return await self._respond(request, Question.parse, answer)

        async def decide(request: Request) -> Response:
            return await self._respond(request, GateQuestion.parse, gate)

        compressed = [Middleware(GZipMiddleware, compresslevel=1)]
        return [Route("/api/v1/query", query, middleware=compressed), Route("/api/v1/gate", decide)]

    async def _respond(
        self, request: Request, parse: Callable[..., Any], ask: Callable[[TaskSnapshot, Any], Any]
    ) -> Response:
        self._waiting += 1
        try:
            question = parse(request.query_params.multi_items())
            if self._waiting > _MOST_WAITING:
                raise Unavailable(f"{_MOST_WAITING} questions are waiting already. Ask again.")
            body = await self._answer(request.query_params.get("task"), lambda task: ask(task, question))
            return Response(body, 200, _HEADERS, "application/json")
        except BadInput as error:
            return _refusal(error, 400, {})
        except Unavailable as error:
            return _refusal(error, 503, {"Retry-After": "1"})
        finally:
            self._waiting -= 1

    async def _answer(self, name: str | None, ask: Callable[[TaskSnapshot], Any]) -> bytes:
        def work() -> bytes:
            return msgspec.json.encode(ask(self._task(name)))

        loop = asyncio.get_running_loop()
        self._task(name)  # So that a wrong name is refused without waiting its turn.
        for _ in range(_ATTEMPTS - 1):
            try:
                return await loop.run_in_executor(self._thread, work)
            except Unavailable:
                await asyncio.sleep(_UNTIL_THE_NEXT_SNAPSHOT)
        return await loop.run_in_executor(self._thread, work)

    def _task(self, name: str | None) -> TaskSnapshot:
        if (snapshot := self._latest()) is None:
            raise Unavailable("Restoring the saved state.")
        tasks = {task.name: task for task in snapshot.tasks}
        if name and name in snapshot.stopped and name not in tasks:
            raise Unavailable(f"The task has stopped. {snapshot.stopped[name].reason}")
        if not tasks:
            raise Unavailable(
                "No task has its counts here. In a cluster, ask the member that leads the task."
            )
        if not name and len(tasks) == 1:
            return snapshot.tasks[0]
        if name not in tasks:
            raise BadQuestion("task", f"choose one of {listing([*tasks], 20)}")
        return tasks[name]


def _refusal(error: Exception, status: int, headers: dict[str, str]) -> Response:
    return Response(
        msgspec.json.encode({"error": str(error)}), status, _HEADERS | headers, "application/json"
    )
