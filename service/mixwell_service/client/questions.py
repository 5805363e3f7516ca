"""Calls that ask about a finished job: its summary, expressions over it, predictions and effects."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from pydantic import RootModel

from mixwell.schema.questions import Effects, Evaluation, PosteriorRow, Predictions
from mixwell.schema.spec import Level
from mixwell_service.client.base import BaseCalls, DatasetOrId, JobOrId, call, given, job_path

Levels = Sequence[float | str] | float
_Rows = RootModel[list[PosteriorRow]]
_TABLE_SUFFIXES = (".csv", ".json", ".parquet")


class DrawKeywords(TypedDict, total=False):
    dataset: DatasetOrId | None
    quantiles: Levels | None
    hdi: float | None
    draws: int | None
    seed: int | None


class PredictionKeywords(DrawKeywords, total=False):
    group_effects: bool
    outcome: str


class EffectKeywords(PredictionKeywords, total=False):
    values: Sequence[Level] | None
    by: Sequence[str] | str | None
    weights: Sequence[float] | str | None


class QuestionCalls(BaseCalls):
    @call
    async def summary(
        self,
        job: JobOrId,
        variables: Sequence[str] | str | None = None,
        *,
        quantiles: Levels | None = None,
        hdi: float | None = None,
    ) -> list[PosteriorRow]:
        """A row for each scalar."""
        levels = [quantiles] if isinstance(quantiles, float | int | str) else quantiles
        query = given(variables=variables, quantiles=None if levels is None else [*map(str, levels)], hdi=hdi)
        return (await self._output(_Rows, "GET", job_path(job, "summary"), params=query)).root

    @call
    async def evaluate(
        self, job: JobOrId, expressions: Mapping[str, str], data: Any = None, **options: Unpack[DrawKeywords]
    ) -> Evaluation:
        """Named expressions in the model language. `data` replaces inputs, for a what-if."""
        fields = {"expressions": expressions, "data": data, **options}
        return await self._output(Evaluation, "POST", job_path(job, "evaluations"), fields=fields)

    @call
    async def predict(
        self, job: JobOrId, data: Any = None, **options: Unpack[PredictionKeywords]
    ) -> Predictions:
        """The outcome of new rows or, without `data`, of the fitted ones."""
        fields = {"data": data, **options}
        return await self._output(Predictions, "POST", job_path(job, "predictions"), fields=fields)

    @call
    async def save_predictions(
        self, job: JobOrId, path: str | Path, data: Any = None, **options: Unpack[PredictionKeywords]
    ) -> Path:
        """As `predict`, streamed to a .csv, .json or .parquet file."""
        if (suffix := Path(path).suffix.lower()) not in _TABLE_SUFFIXES:
            raise ValueError(f"A file of predictions must end in one of {', '.join(_TABLE_SUFFIXES)}.")
        query, fields = {"format": suffix[1:]}, {"data": data, **options}
        return await self._save(path, "POST", job_path(job, "predictions"), params=query, fields=fields)

    @call
    async def effects(
        self, job: JobOrId, of: str, data: Any = None, **options: Unpack[EffectKeywords]
    ) -> Effects:
        """The expected outcome as a column varies, averaged over the fitted rows or those of `data`."""
        fields = {"of": of, "data": data, **options}
        return await self._output(Effects, "POST", job_path(job, "effects"), fields=fields)
