"""`whosthat serve`. Nothing is read from disk by a name that a request gives, except assets."""

import asyncio
import html
import ipaddress
from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path
from string import Template
from typing import Any

import anyio
import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage
from whosthat.system import core_count, listen
from whosthat.web.quiz import Quiz
from whosthat.web.state import AppState, png_of, preview_of

UPLOAD_LIMIT, MOST_PICTURES, MOST_FILES = 100 * 10**6, 16, 1000
ASSETS = Path(__file__).with_name("assets")


async def _pictures(request: Request, most: int) -> list[tuple[str, bytes]]:
    """The files of a form, or else the body itself, each after its name."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return [("", await request.body())]
    async with request.form(max_files=most) as form:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if not files:
            raise HTTPException(400, "the form holds no file")
        return [(file.filename or "", await file.read()) for file in files]


HEADERS = [
    (
        "Content-Security-Policy",
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
]


class Routes:
    def __init__(self, state: AppState) -> None:
        self._state = state
        # A decoded picture is far larger than its file, so only one for each core is.
        self._workers = anyio.CapacityLimiter(core_count())
        self._one_at_a_time = anyio.CapacityLimiter(1)  # hooks would see another's picture

    async def _work(self, job: Callable[..., Any], *arguments: Any) -> Any:
        return await anyio.to_thread.run_sync(partial(job, *arguments), limiter=self._workers)

    def _round(self, request: Request) -> tuple[Quiz, int, str]:
        quiz, tier = self._state.quiz, request.path_params["tier"]
        if quiz is None or tier not in quiz.tiers:
            raise HTTPException(404, "there is no such quiz")
        if request.query_params.get("species", quiz.digest) != quiz.digest:
            raise HTTPException(409, "the server has other species now, so reload the page")
        return quiz, request.path_params["round"], tier

    async def features(self, request: Request) -> Response:
        quiz, species_index = self._state.quiz, self._state.species_index
        found: dict[str, Any] = {
            "tiers": list(quiz.tiers) if quiz else [],
            "lookalike": species_index is not None,
        }
        found |= {"quiz": not self._state.has_own_classes, "species": quiz and quiz.digest}
        return JSONResponse(found | {"upload_limit": UPLOAD_LIMIT, "most_pooled": MOST_PICTURES})

    async def identify(self, request: Request) -> Response:
        """Several files get a list, in which a bad one has its `error`."""
        files = await _pictures(request, MOST_FILES)
        with_seen = request.query_params.get("seen", "1").lower() not in ("0", "false", "no")
        if len(files) == 1:
            return JSONResponse(await self._work(self._state.identify, files[0][1], with_seen))

        async def answer(name: str, content: bytes) -> dict[str, Any]:
            try:
                return {"path": name} | await self._work(self._state.identify, content, with_seen)
            except UnreadableImage as error:
                return {"path": name, "error": str(error)}

        return JSONResponse(await asyncio.gather(*starmap(answer, files)))

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "models": self._state.models})

    async def page(self, request: Request) -> Response:
        state, template = self._state, Template((ASSETS / "index.html").read_text("utf-8"))
        wanted = "a picture" if state.has_own_classes else "a silhouette or a colour picture"
        return HTMLResponse(template.substitute(title=html.escape(state.title), wanted=wanted))

    async def lookalike(self, request: Request) -> Response:
        if self._state.species_index is None:
            raise HTTPException(404, "there are no species vectors; run `dvc repro vlm-retrieval`")
        job = partial(self._state.lookalike, await _pictures(request, MOST_PICTURES))
        return JSONResponse(await anyio.to_thread.run_sync(job, limiter=self._one_at_a_time))

    async def preview(self, request: Request) -> Response:
        ((_, content),) = await _pictures(request, 1)
        return Response(await self._work(preview_of, content), media_type="image/png")

    async def artwork(self, request: Request) -> Response:
        if (number := request.path_params["number"]) not in self._state.artwork:
            raise HTTPException(404, "there is no artwork of that species")
        return Response(await self._work(self._state.portrait, number), media_type="image/png")

    async def question(self, request: Request) -> Response:
        quiz, *which = self._round(request)
        pixels = await self._work(quiz.picture, *which)
        return Response(png_of(Image.fromarray(pixels)), media_type="image/png")

    async def reveal(self, request: Request) -> Response:
        quiz, *which = self._round(request)
        return JSONResponse(
            await self._work(quiz.reveal, *which, request.query_params.get("name", ""))
        )


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": str(error)}, 422)


def create_app(state: AppState, hosts: list[str]) -> Starlette:
    routes = Routes(state)
    return Starlette(
        routes=[
            Route("/", routes.page),
            Route("/index.html", routes.page),
            Route("/health", routes.health),
            Route("/api/features", routes.features),
            Route("/api/identify", routes.identify, methods=["POST"]),
            Route("/api/lookalike", routes.lookalike, methods=["POST"]),
            Route("/api/preview", routes.preview, methods=["POST"]),
            Route("/api/artwork/{number:int}", routes.artwork),
            Route("/api/quiz/{tier}/{round:int}", routes.question),
            Route("/api/quiz/{tier}/{round:int}/reveal", routes.reveal),
            Mount("/", StaticFiles(directory=ASSETS)),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
        exception_handlers={HTTPException: _refusal, WhosthatError: _refusal},
        max_body_size=UPLOAD_LIMIT,
    )


def serve(host: str, port: int, model: str | None) -> None:
    listener = listen(host, port)
    # On loopback, another name in a request is a web site that has pointed its own at this machine.
    address, shown = listener.getsockname()[0], f"[{host}]" if ":" in host else host
    hosts = ["localhost", address, shown] if ipaddress.ip_address(address).is_loopback else ["*"]
    app = create_app(AppState(model), hosts)
    print(f"Open http://{shown}:{port}/ in a browser. Ctrl+C stops the server.", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", headers=HEADERS)).run([listener])
