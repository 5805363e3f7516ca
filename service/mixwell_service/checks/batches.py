"""The check of a batch. It refuses what is wrong for all groups, and leaves one group's fault to it."""

from typing import NamedTuple

import numpy as np

from mixwell.data import Data, encode
from mixwell.data.groups import Grouping, about_group
from mixwell.data.table import check_size
from mixwell.engine.prepare import check
from mixwell.errors import InputError
from mixwell.schema.spec import FitSpec
from mixwell_service.batch_schemas import BatchRequest
from mixwell_service.checks.requests import check_options, fit_spec
from mixwell_service.settings import Settings
from mixwell_worker.store.batches import GroupTable
from mixwell_worker.store.uploads import digest

_TRIED_GROUPS = 20


class CheckedBatch(NamedTuple):
    request: BatchRequest
    tables: list[GroupTable]
    draws_bytes: int
    """To reserve for each group."""


def batch(request: BatchRequest, data: Data, settings: Settings) -> tuple[CheckedBatch, bytes]:
    """The data to store is each group's table in turn, so that a worker reads only its own group's."""
    check_options(request, settings)
    grouping = Grouping(data, request.by, drop_missing=request.missing == "drop")
    settings.enforce("max_batch_groups", len(grouping.labels), "The number of groups", "/by")
    counts = set(grouping.row_counts(request.model))
    draws_bytes = _check_some(fit_spec(request), data, grouping, counts, settings)
    tables, encoded = [], bytearray()
    for number, label in enumerate(grouping.labels):
        table = encode(grouping.table(number, counts))
        tables.append(GroupTable(label, digest(table), len(table)))
        encoded += table
        check_size(len(encoded), settings)
    return CheckedBatch(request, tables, draws_bytes), bytes(encoded)


def _check_some(spec: FitSpec, data: Data, grouping: Grouping, counts: set[str], settings: Settings) -> int:
    """The bytes of the draws of the first group that passes, among a few from all over the table."""
    count, errors = len(grouping.labels), []
    for number in np.linspace(0, count - 1, min(count, _TRIED_GROUPS), dtype=int).tolist():
        try:
            return check(spec, grouping.table(number, counts, numbered=True), settings).kept_bytes(spec)
        except InputError as error:
            errors.append(error)
    try:
        check(spec, data, settings)
    except InputError as error:
        if count == len(errors) or all(problem.row is None for problem in error.problems):
            raise
    if count == len(errors):
        raise about_group(errors[0], grouping.labels[0])
    return 0
