"""`POST /api/v1/tasks/TASK/events`. It answers 200 only once the events are on disk."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mccmon.base.errors import BadInput, Unavailable
from mccmon.settings.root import Settings
from mccmon.settings.source import SourceSettings
from mccmon.sources.push.access import admits
from mccmon.sources.push.body import split_body
from mccmon.sources.push.spool import Spool

_MOST_HELD = 48 * 2**20
"""While the bodies in memory take this much, no further one is read."""
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


class _Refused(Exception):
    """Nothing of the request was kept."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Endpoint:
    """`settings` gives those in force, which a reload may change."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self.route = Route("/api/v1/tasks/{task}/events", self._post, methods=["POST"])
        self._settings = settings
        # One thread of its own writes, so that senders never queue ahead of a scrape.
        self._writer = ThreadPoolExecutor(1, "spool")
        self._held, self._freed = 0, asyncio.Condition()
        self._spools: dict[str, Spool] = {}
        self._spools_made_for: Settings | None = None

    async def _post(self, request: Request) -> Response:
        settings, task = self._settings(), request.path_params["task"]
        try:
            source = _source_for(request, settings, task)
            assert source.push is not None
            limit = source.push.max_body
            async with self._room_for(min(int(request.headers.get("content-length", limit)), limit)):
                body = await _body(request, limit)
                count = await asyncio.wrap_future(
                    self._writer.submit(self._store, settings, task, source, body, request.headers)
                )
        except _Refused as refusal:
            return JSONResponse({"error": str(refusal)}, refusal.status, _ADVICE.get(refusal.status))
        except ClientDisconnect:
            return Response(status_code=400)
        return JSONResponse({"accepted": count})  # KServe's logger takes any other 2xx for an error.

    @asynccontextmanager
    async def _room_for(self, size: int) -> AsyncIterator[None]:
        """A sender that has to wait costs next to no memory, since its body stays unread."""
        async with self._freed:
            await self._freed.wait_for(lambda: self._held < _MOST_HELD)
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            async with self._freed:
                self._freed.notify_all()

    def _store(
        self, settings: Settings, task: str, source: SourceSettings, body: bytes, headers: Mapping[str, str]
    ) -> int:
        try:
            values, attributes = split_body(body, headers)
        except BadInput as error:
            raise _Refused(400, str(error)) from None
        if max(map(len, values), default=0) > (limit := settings.tasks[task].limits.message_size):
            raise _Refused(
                413, f"An event is over {limit:,} bytes. Shorten it, or raise `limits.message_size`."
            )
        try:
            if values:
                self._spool(settings, task).append(source.label, values, attributes)
        except Unavailable as error:
            raise _Refused(503, str(error)) from None
        return len(values)

    def _spool(self, settings: Settings, task: str) -> Spool:
        if settings is not self._spools_made_for:
            for spool in self._spools.values():
                spool.close()
            self._spools, self._spools_made_for = {}, settings
        if task not in self._spools:
            self._spools[task] = Spool(settings, task)
        return self._spools[task]


def _source_for(request: Request, settings: Settings, task: str) -> SourceSettings:
    """The token chooses among a task's push sources. Where they share one, `?source=` does."""
    name = request.query_params.get("source")
    sources = settings.tasks[task].sources if task in settings.tasks else ()
    if not (named := [source for source in sources if source.push and name in (None, source.label)]):
        raise _Refused(404, "There is no such task, or it has no such `push` source. Check the address.")
    admitted, unusable = [], False
    for source in named:
        try:
            admitted += [source] * admits(source, request.headers.get("authorization", ""))
        except BadInput:
            unusable = True
    if not admitted and unusable:
        raise _Refused(503, "mccmon cannot read its token. Its log says why.")
    if not admitted:
        raise _Refused(401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")
    if len(admitted) > 1:
        names = ", ".join(source.label for source in admitted)
        raise _Refused(400, f"Several sources have this token ({names}). Add ?source=NAME to the address.")
    return admitted[0]


async def _body(request: Request, limit: int) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise _Refused(415, "The body is compressed. Send it as it is.")
    too_large = _Refused(
        413, f"The body is over {limit:,} bytes. Send less at once, or raise `push.max_body`."
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)
