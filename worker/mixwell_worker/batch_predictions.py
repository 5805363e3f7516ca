"""Predictions from a batch: each row goes to the fit of its group."""

from collections.abc import Callable
from typing import Any

from mixwell.data import Data, spelling
from mixwell.data.groups import Grouping, about_group, as_text
from mixwell.errors import InputError, Problem, refusal
from mixwell.fit import Fit
from mixwell.schema.batches import BatchPredictions
from mixwell.schema.questions import PredictionOptions, Predictions, Spread
from mixwell_worker.store.batches import Groups

_NO_SPREAD = dict.fromkeys(Spread.model_fields)


def predict_by_group(
    groups: Groups, by: str, data: Data, options: PredictionOptions, fit_of: Callable[[str], Fit]
) -> BatchPredictions:
    """`fit_of` takes a job's id."""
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
                own = _of_group(fit_of(group.job), grouping, index, options)
            except InputError as error:
                raise about_group(error, label) from None
            outcome, figures = own.outcome, [dict(each, levels=own.levels) for each in own.predictions]
        for row, each in zip(rows, figures, strict=True):
            predictions[row] = {
                "group": group.label,
                "status": group.status,
                "job": group.job,
                **each,
                "row": row,
            }
    return BatchPredictions.model_validate({"outcome": outcome, "predictions": predictions})


def _of_group(fit: Fit, grouping: Grouping, index: int, options: PredictionOptions) -> Predictions:
    table = grouping.table(index, set(grouping.row_counts(fit.spec.model)), numbered=True)
    own = Predictions.model_validate_json(fit.answer(options, table))
    if len(own.predictions) != (rows := len(grouping.rows(index))):
        raise refusal(
            f"`{own.outcome}` has {len(own.predictions):,} values for {rows:,} rows. "
            "Name as `outcome` a quantity with one value for each row, or ask the group's job.",
            "/outcome",
        )
    return own
