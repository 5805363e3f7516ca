"""The checks of a data set. Whether its columns suit a model is checked when a job names it."""

from mixwell.data import Data, encode
from mixwell.data.table import check_size, table_error
from mixwell_service.checks.requests import check_metadata
from mixwell_service.dataset_schemas import DatasetRequest
from mixwell_service.settings import Settings
from mixwell_worker.store.uploads import digest

Shapes = dict[str, tuple[int, ...]]


def _shapes(data: Data) -> Shapes:
    return {name: column.shape for name, column in data.items()}


def sent(
    request: DatasetRequest, data: Data, settings: Settings
) -> tuple[tuple[DatasetRequest, Shapes], Data]:
    check_metadata(request.metadata, settings)
    if not any(data):
        raise table_error("The data has no columns.")
    return (request, _shapes(data)), data


def joined(_: DatasetRequest, data: Data, settings: Settings) -> tuple[tuple[str, Shapes], None]:
    """The digest and the shapes of old and new rows together."""
    check_size(sum(column.nbytes for column in data.values()), settings)
    return (digest(encode(data)), _shapes(data)), None
