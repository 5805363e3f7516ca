"""Predictions from a batch: each row goes to the fit of its group."""

from collections.abc import Callable
from typing import Any

from mixwell.data import Data, spelling
from mixwell.data.groups import Grouping, about_group, as_text
from mixwell.errors import InputError, Problem
from mixwell.schema.batches import BatchPredictions
from mixwell.schema.questions import Predictions, Spread
from mixwell_worker.store.batches import Groups

_NO_SPREAD = dict.fromkeys(Spread.model_fields)


def predict_by_group(
    groups: Groups, by: str, data: Data, predict: Callable[[str, Data], Predictions]
) -> BatchPredictions:
    """`predict` takes a job's id and the rows of its group."""
    grouping = Grouping(data, by, place="/data")
    numbers = {as_text(label): number for number, label in enumerate(groups.labels())}
    for index, text in enumerate(map(as_text, grouping.labels)):
        if text not in numbers:
            row = int(grouping.rows(index)[0])
            detail = (
                f"Row {row} (counting from 0) is of {spelling.quoted(text)}, a group that the batch lacks."
            )
            raise InputError(Problem(detail=detail, pointer="/data", column=grouping.name, row=row))
    outcome = None
    predictions: list[dict[str, Any]] = [{}] * grouping.row_count
    for index, label in enumerate(grouping.labels):
        group, rows = groups.one(numbers[as_text(label)]), grouping.rows(index).tolist()
        figures: list[dict[str, Any]] = [{**_NO_SPREAD, "expected": _NO_SPREAD}] * len(rows)
        if group.job and group.status in ("succeeded", "unconverged"):
            try:
                own = predict(group.job, grouping.table(index, numbered=True))
            except InputError as error:
                raise about_group(error, label) from None
            outcome, figures = own.outcome, [dict(each) for each in own.predictions]
        for row, each in zip(rows, figures, strict=True):
            predictions[row] = {"group": group.label, "status": group.status, "job": group.job, **each}
    return BatchPredictions.model_validate({"outcome": outcome, "predictions": predictions})
