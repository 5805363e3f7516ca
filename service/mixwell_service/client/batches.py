"""Calls that make, follow and read batches."""

import math
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from mixwell.schema.batches import BatchPredictions, BatchSummary
from mixwell_service.batch_schemas import Batch, BatchPage, Group, GroupPage
from mixwell_service.client.base import BaseCalls, DatasetOrId, call, listing, path_of
from mixwell_service.client.jobs import ModelSource, job_fields
from mixwell_service.schemas import Status

BatchOrId = Batch | str


class BatchCalls(BaseCalls):
    @call
    async def submit_batch(
        self,
        /,
        model: ModelSource,
        data: Any = None,
        *,
        by: str,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Batch:
        """Queue a fit for each group of the column `by`. The options are those of `submit`."""
        fields = job_fields(model, data, options) | {"by": by}
        return await self._create(Batch, "/v1/batches", idempotency_key, fields=fields)

    @call
    async def wait_batch(
        self,
        batch: BatchOrId,
        *,
        timeout: float = math.inf,
        on_progress: Callable[[Batch], object] | None = None,
    ) -> Batch:
        """The batch once it has ended, however it ended. After a TimeoutError it goes on running."""
        return await self._wait(Batch, path_of("batches", batch), timeout, on_progress)

    @call
    async def fit_batch(self, /, model: ModelSource, data: Any = None, *, by: str, **options: Any) -> Batch:
        """`submit_batch`, then `wait_batch`. Act on a group only if its own `status` is "succeeded"."""
        return await self.wait_batch(await self.submit_batch(model, data, by=by, **options))

    @call
    async def get_batch(self, batch: BatchOrId) -> Batch:
        return await self._ask(Batch, "GET", path_of("batches", batch))

    @listing
    async def batches(
        self, status: Status | None = None, *, metadata: Mapping[str, Any] | None = None
    ) -> AsyncIterator[Batch]:
        """All your batches, newest first."""
        async for page in self._pages(BatchPage, "/v1/batches", metadata, status=status):
            for batch in page.batches:
                yield batch

    @listing
    async def batch_groups(self, batch: BatchOrId, status: Status | None = None) -> AsyncIterator[Group]:
        """Each group, with the id of its job."""
        async for page in self._pages(GroupPage, path_of("batches", batch, "groups"), status=status):
            for group in page.groups:
                yield group

    @call
    async def batch_summary(self, batch: BatchOrId) -> BatchSummary:
        return await self._ask(BatchSummary, "GET", path_of("batches", batch, "summary"))

    @call
    async def save_batch_summary(self, batch: BatchOrId, path: str | Path) -> Path:
        """Stream the summary to a .csv, .json or .parquet file."""
        query = {"format": Path(path).suffix.lower().removeprefix(".")}
        return await self._save(path, "GET", path_of("batches", batch, "summary"), params=query)

    @call
    async def predict_batch(
        self, /, batch: BatchOrId, data: Any = None, *, dataset: DatasetOrId | None = None, **options: Any
    ) -> BatchPredictions:
        """Each row from the fit of its own group. The options are those of `predict`."""
        fields = {"data": data, "dataset": dataset, **options}
        return await self._output(
            BatchPredictions, "POST", path_of("batches", batch, "predictions"), fields=fields
        )

    @call
    async def cancel_batch(self, batch: BatchOrId) -> Batch:
        """Groups that have ended keep their results."""
        return await self._ask(Batch, "POST", path_of("batches", batch, "cancel"))

    @call
    async def delete_batch(self, batch: BatchOrId) -> None:
        """With its groups' jobs. One that is already gone is no error."""
        await self._delete(path_of("batches", batch))
