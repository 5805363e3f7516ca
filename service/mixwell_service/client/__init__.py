"""A client for the HTTP API, blocking and asynchronous. It imports httpx, pydantic and nothing numerical.

To add a call, write one coroutine in `jobs.py`, `outputs.py` or `questions.py`. Both clients get it:

    @call
    async def evidence(self, job: JobOrId) -> Evidence:
        return await self._output(Evidence, "GET", job_path(job, "evidence"))

`base.py` has the ways to ask: `_ask`, `_create`, `_output`, `_save` and `_delete`. Await only those and other
calls, never asyncio, since `Client` runs with no event loop. With `**keywords`, mypy needs `self, /`. A new
group of calls is a subclass of `BaseCalls`, named among the bases of `Calls` in `clients.py`.

`client/hatch_build.py`, at the project's root, lists the files that are also shipped alone, as
`mixwell-client`. Bodies must come from those: `mixwell.schema` and `mixwell_service/*schemas.py`.
"""

from mixwell_service.client.clients import AsyncClient, Client
from mixwell_service.client.transport import ServiceError, Unreachable

__all__ = ["AsyncClient", "Client", "ServiceError", "Unreachable"]
