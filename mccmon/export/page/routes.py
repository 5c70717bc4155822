"""The page, its figures and its chart library, as they are served."""

import asyncio
from collections.abc import Callable

import msgspec
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from mccmon.base.errors import Unavailable
from mccmon.base.turns import turns
from mccmon.export.page.data import page_data
from mccmon.export.page.render import chart_library, render_page
from mccmon.snapshot import Snapshot

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def page_routes(latest: Callable[[], Snapshot | None]) -> list[Route]:
    one_at_a_time = asyncio.Lock()

    def page(_: Request) -> Response:
        return Response(render_page(), 200, _HEADERS, "text/html")

    def render_figures(request: Request) -> Response:
        if (snapshot := latest()) is None:
            return PlainTextResponse("Restoring the saved state.\n", 503, {"Retry-After": "1"})
        try:
            with turns.to_answer():
                body = msgspec.json.encode(page_data(snapshot, request.query_params))
        except Unavailable as error:  # The ids moved while they were read.
            return PlainTextResponse(f"{error}\n", 409)
        return Response(body, 200, _HEADERS, "application/json")

    async def figures(request: Request) -> Response:
        async with one_at_a_time:
            return await asyncio.to_thread(render_figures, request)

    def charts(_: Request) -> Response:
        return Response(
            chart_library(), 200, {"Cache-Control": "max-age=31536000, immutable"}, "text/javascript"
        )

    return [
        Route("/", page),
        Route("/api/v1/page", figures, middleware=[Middleware(GZipMiddleware, compresslevel=1)]),
        Route("/static/bokeh.js", charts),
    ]
