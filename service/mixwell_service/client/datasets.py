"""Calls on stored data sets."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from mixwell_service.client.base import BaseCalls, DatasetOrId, call, id_of, listing, path_of
from mixwell_service.dataset_schemas import Dataset, DatasetPage


class DatasetCalls(BaseCalls):
    @call
    async def create_dataset(
        self,
        data: Any,
        *,
        append_to: DatasetOrId | None = None,
        ttl_seconds: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Dataset:
        """Store data for other calls to name. With `append_to`, its rows follow those of that data set."""
        base = append_to and id_of(append_to)
        fields = {"data": data, "from": base, "ttl_seconds": ttl_seconds, "metadata": metadata}
        return await self._create(Dataset, "/v1/datasets", idempotency_key, fields=fields)

    @call
    async def get_dataset(self, dataset: DatasetOrId) -> Dataset:
        return await self._ask(Dataset, "GET", path_of("datasets", dataset))

    @listing
    async def datasets(self, *, metadata: Mapping[str, Any] | None = None) -> AsyncIterator[Dataset]:
        """All your data sets, newest first."""
        async for page in self._pages(DatasetPage, "/v1/datasets", metadata):
            for dataset in page.datasets:
                yield dataset

    @call
    async def delete_dataset(self, dataset: DatasetOrId) -> None:
        """Jobs that use it are not harmed. One that is already gone is no error."""
        await self._delete(path_of("datasets", dataset))
