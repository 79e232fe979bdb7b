"""The routes."""

from functools import cache
from importlib import metadata
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from starlette.types import ASGIApp, Receive, Scope, Send

from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.serving.describing import ModelFacts, facts_of
from zoo.serving.guards import OPEN_PATHS, Guard
from zoo.serving.limits import Refusal
from zoo.serving.openapi import error_responses, predict_operation
from zoo.serving.page import page
from zoo.serving.predicting import Predicting
from zoo.serving.replies import error_reply


def _describing_routes(predictor: Predictor, needs_token: bool) -> FastAPI:
    # FastAPI's own pages of docs load scripts from another site.
    api = FastAPI(docs_url=None, redoc_url=None, redirect_slashes=False, telemetry={"auto_configure": False})
    facts = facts_of(predictor)
    api.get("/", include_in_schema=False)(page)

    @api.get("/health", operation_id="health", responses=error_responses(403))
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/model", operation_id="model", responses=error_responses(401, 403))
    async def model() -> ModelFacts:
        return facts

    @cache
    def openapi() -> dict[str, Any]:
        version = metadata.version("zoo-keras")
        schema = get_openapi(title=facts.name, version=version, description=facts.description, routes=api.routes)
        schema["paths"]["/predict"] = {"post": predict_operation(predictor, facts)}
        if needs_token:
            schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            for path in schema["paths"].keys() - OPEN_PATHS:
                for operation in schema["paths"][path].values():
                    operation["security"] = [{"token": []}]
        return schema

    api.openapi = openapi  # type: ignore[method-assign]
    return api


def make_app(predictor: Predictor, guard: Guard) -> ASGIApp:
    """`/predict` is taken before FastAPI's routing, which costs more than a small model's answer."""
    api, predicting = _describing_routes(predictor, bool(guard.token)), Predicting(predictor)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            guard.check(headers, scope["path"])
            if scope["path"] != "/predict":
                return await api(scope, receive, send)
            if scope["method"] != "POST":
                raise Refusal(405, "send the inputs to /predict with POST.")
            reply = await predicting.reply_to(scope["query_string"], headers, receive)
        except ZooError as error:
            reply = error_reply(error)
        return await reply.send(send)

    return app
