"""The FastAPI application. `python -m mixwell_service.api.app` prints its OpenAPI document."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import RedirectResponse

from mixwell_service.api.access import SameSiteOnly
from mixwell_service.api.context import Context
from mixwell_service.api.metrics import TimeRequests
from mixwell_service.api.openapi import add_body_schemas, query_names
from mixwell_service.api.parameters import VaryByAccept, refuse_unknown_parameters
from mixwell_service.api.problems import handle_errors
from mixwell_service.api.routes import batches, datasets, health, jobs, outputs, questions, results
from mixwell_service.settings import Settings

_DESCRIPTION = """Bayesian inference as a service: send a model and data, and get a checked posterior back.

Start with `POST /v1/jobs` and one of its examples. Only a job whose `status` is `succeeded` has passed its
convergence checks. Errors are RFC 9457 problem documents, and rows count from 0.
"""


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return add_body_schemas(super().openapi())


def create_app(settings: Settings, is_stopping: Callable[[], bool] = lambda: False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[dict[str, Any]]:
        context = Context(settings, is_stopping)
        watcher = asyncio.create_task(context.watcher.run())
        await asyncio.to_thread(context.checks.warm_up)
        yield {"context": context, "query_names": query_names(api.openapi())}
        watcher.cancel()

    app = _Api(
        title="Mixwell",
        version=version("mixwell"),
        description=_DESCRIPTION,
        license_info={"name": "MIT", "identifier": "MIT"},
        lifespan=lifespan,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for routes in (jobs, results, questions, outputs, datasets, batches):
        app.include_router(routes.router, dependencies=[Depends(refuse_unknown_parameters)])
    app.include_router(health.router)
    app.add_api_route("/", lambda: RedirectResponse("/docs"), include_in_schema=False)
    handle_errors(app)
    app.add_middleware(VaryByAccept)
    app.add_middleware(SameSiteOnly, settings=settings)
    app.add_middleware(TimeRequests)
    return app


def openapi_text() -> str:
    return json.dumps(create_app(Settings()).openapi(), indent=2, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    print(openapi_text(), end="")
