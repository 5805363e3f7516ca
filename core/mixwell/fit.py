"""Sampling in this process, and all that can be asked of a fit.

The service gives the same draws, and its workers answer through the same `Fit`. Each analysis is imported
when it is first asked for, since samplers, plots and files load large libraries.
"""

import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, overload

import orjson
from pydantic import TypeAdapter

from mixwell.analysis.notebook import IMAGES, Page
from mixwell.data import Data, from_python
from mixwell.engine.keeping import check_keep, kept_in_memory
from mixwell.engine.prepare import load_model
from mixwell.errors import InputError, refusal
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats
from mixwell.schema.limits import Limits
from mixwell.schema.outputs import Evidence, KFold, KFoldOptions, Loo, PlotFormat, PlotKind
from mixwell.schema.questions import (
    EffectOptions,
    Effects,
    Evaluation,
    EvaluationOptions,
    PosteriorRow,
    PredictionOptions,
    Predictions,
    Question,
    SummaryOptions,
    TableFormat,
)
from mixwell.schema.result import Result
from mixwell.schema.spec import SEED_LIMIT, BaggingSpec, FitSpec, Formula, StanProgram
from mixwell.schema.validation import validated
from mixwell.schema.variables import spans
from mixwell.storage.draws import Draws

T = TypeVar("T")

_ROWS = TypeAdapter(list[PosteriorRow])
_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


@dataclass(frozen=True, repr=False)
class Fit:
    result: Result
    draws: Draws
    spec: FitSpec
    data: Data
    limits: Limits
    load: Callable[[], Model]
    """Called once, by the first question that needs the model."""
    job_id: str = ""

    @classmethod
    def stored(
        cls, result: Result, draws: Draws, spec: FitSpec, data: Data, limits: Limits, job_id: str
    ) -> "Fit":
        """Of a finished job, whose model is read as it was when the job ran."""
        load = partial(load_model, spec, data, limits, result.language_version, result.model_text)
        return cls(result, draws, spec, data, limits, load, job_id)

    @cached_property
    def model(self) -> Model:
        return self.load()

    @property
    def converged(self) -> bool:
        """What the service calls `succeeded`."""
        return self.result.diagnostics.converged

    def summary(self, variables: str | Sequence[str] | None = None, **options: Any) -> list[PosteriorRow]:
        """A row for each scalar. It takes `quantiles` and `hdi`."""
        answer = self._asked(SummaryOptions, None, variables=variables, **options)
        return _ROWS.validate_json(answer)

    def evaluate(self, expressions: Mapping[str, str], data: Any = None, **options: Any) -> Evaluation:
        """Named expressions in the model language. `data` replaces inputs, for a what-if.

        It takes `quantiles`, `hdi`, `draws` and `seed`.
        """
        answer = self._asked(EvaluationOptions, data, expressions=expressions, **options)
        return Evaluation.model_validate_json(answer)

    @overload
    def predict(self, data: Any = None, *, format: None = None, **options: Any) -> Predictions: ...

    @overload
    def predict(self, data: Any = None, *, format: TableFormat, **options: Any) -> bytes: ...

    def predict(
        self, data: Any = None, *, format: TableFormat | None = None, **options: Any
    ) -> Predictions | bytes:
        """The outcome of new rows or, without `data`, of the fitted ones. With a `format`, as a file's bytes.

        It takes `quantiles`, `hdi`, `draws`, `group_effects`, `outcome` and `seed`.
        """
        answer = self._asked(PredictionOptions, data, format or "json", **options)
        return answer if format else Predictions.model_validate_json(answer)

    def effects(self, of: str, data: Any = None, **options: Any) -> Effects:
        """The expected outcome as a column varies, averaged over the fitted rows or those of `data`.

        It takes `values`, `by` and `weights`, and all that `predict` does.
        """
        return Effects.model_validate_json(self._asked(EffectOptions, data, of=of, **options))

    def answer(self, question: Question, data: Data | None, format: TableFormat = "json") -> bytes:
        """Any of the four above, as the service sends it."""
        from mixwell.analysis import effects, evaluations, predict, summary
        from mixwell.analysis.export import tables

        if isinstance(question, SummaryOptions):
            rows = summary.summary(self.result, self.draws, question, self.limits)
            return tables.summary_csv(rows, question) if format == "csv" else _json(rows)
        asked = (self.result.seed if question.seed is None else question.seed, self.limits)
        if isinstance(question, EvaluationOptions):
            # Building a Stan program's model would run it, and its draws are all that is needed.
            model = None if isinstance(self.spec.model, StanProgram) else self.model
            text = model if isinstance(model, TextModel) else None
            return _json(evaluations.evaluation(text, self.draws, self.data, data or {}, question, *asked))
        if isinstance(question, EffectOptions):
            return _json(effects.effects(self.model, self.draws, data, question, *asked))
        writers = {"csv": tables.table_csv, "parquet": tables.table_parquet}
        if format not in ("json", *writers):
            raise refusal(f"Predictions are json, csv or parquet, not {format!r}.", "/format")
        table = predict.prediction_table(self.model, self.draws, data, question, *asked)
        return b"".join(table.json() if format == "json" else writers[format](table.columns()))

    def _asked(
        self, shape: type[Question], data: Any, form: TableFormat = "json", /, **options: Any
    ) -> bytes:
        question = validated(shape, {name: x for name, x in options.items() if x is not None})
        return self.answer(question, None if data is None else from_python(data, self.limits), form)

    def loo(self, *, pointwise: bool = True, refit: bool = False) -> Loo:
        """PSIS-LOO. `mixwell.analysis.loo.compare` ranks several, and needs `pointwise`.

        `refit` scores each row with a high Pareto k by fitting again without it.
        """
        from mixwell.analysis.loo import loo
        from mixwell.engine.refits.loo import RefittedLoo

        scores = RefittedLoo([self], lambda loos: loos[0]).finish() if refit else loo(self.model, self.draws)
        return scores if pointwise else scores.brief()

    def kfold(
        self, folds: int | None = None, *, by: str | None = None, seed: int = 0, pointwise: bool = True
    ) -> KFold:
        """Cross-validation in 10 folds by default. `by` keeps the groups of a column whole."""
        from mixwell.engine.refits.kfold import KFoldRun

        options = validated(KFoldOptions, {"folds": folds, "by": by, "seed": seed, "pointwise": pointwise})
        return KFoldRun(self, options).finish()

    def evidence(self) -> Evidence:
        """The log marginal likelihood. `mixwell.analysis.evidence.compare` ranks several."""
        from mixwell.analysis.evidence import evidence

        return evidence(self.model, self.draws, converged=self.converged)

    def plot(
        self,
        kind: PlotKind,
        variables: str | Sequence[str] | None = None,
        *,
        path: str | Path | None = None,
        format: PlotFormat | None = None,
        **options: Any,
    ) -> bytes:
        """The image, which a notebook shows. It is PNG, unless `format` or the end of `path` says SVG."""
        from mixwell.analysis.plots import plot
        from mixwell.engine.prior import sample_prior

        format = format or cast(PlotFormat, Path(path or "").suffix[1:].lower() or "png")
        if format not in IMAGES:
            raise refusal(f"A plot is png or svg, not {format!r}.", "/format")
        names = [variables] if isinstance(variables, str) else variables
        options["sample_prior"] = partial(sample_prior, self.model, self.spec, self.limits)
        image = IMAGES[format](plot(kind, format=format, variables=names, **options, **self._parts))
        if path:
            Path(path).write_bytes(image)
        return image

    def report(self, path: str | Path | None = None) -> str:
        """The HTML page, which a notebook shows."""
        from mixwell.analysis.report import render_report

        status = "succeeded" if self.converged else "unconverged"
        page = Page(render_report(job_id=self.job_id, status=status, spec=self.spec, **self._parts))
        if path:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def export(
        self,
        *,
        log_likelihood: bool | None = False,
        posterior_predictive: bool | None = False,
        **options: Any,
    ) -> Iterator[bytes]:
        """The draws as a file, in pieces. The first two add netCDF groups, and None adds them if it can."""
        from mixwell.analysis.export import export_draws
        from mixwell.analysis.export.replication import Replication

        pointwise = _if_wanted(log_likelihood, self.model.pointwise)
        replication = _if_wanted(
            posterior_predictive, lambda: Replication.of(self.model, self.draws, self.result.seed)
        )
        return export_draws(
            self.draws, observed=self.model.observed, pointwise=pointwise, replication=replication, **options
        )

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> Any:
        """The netCDF file of the draws, as ArviZ opens it. By default it has all the groups that it can."""
        import arviz

        chunks = self.export(
            format="netcdf", log_likelihood=log_likelihood, posterior_predictive=posterior_predictive
        )
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "fit.nc")
            with path.open("wb") as file:
                file.writelines(chunks)
            opened = arviz.from_netcdf(str(path))
            for group in opened:  # ArviZ reads lazily, and the file is about to go.
                opened[group].load().close()
            return opened

    @property
    def _parts(self) -> dict[str, Any]:
        return {"model": self.model, "data": self.data, "result": self.result, "draws": self.draws}

    def __getitem__(self, name: str) -> Floats:
        """A variable's draws, as chains × draws × its shape."""
        variables = self.draws.layout.groups["posterior"].variables
        variable = {variable.name: variable for variable in variables}[name]
        values = self.draws.array("posterior", spans(variables)[name])
        return values.reshape(*values.shape[:2], *variable.shape)

    def __repr__(self) -> str:
        result, verdict = self.result, "converged" if self.converged else "NOT converged"
        return f"<Fit by {result.method}: {result.chains} chains of {result.draws} draws, {verdict}>"

    def _repr_html_(self) -> str:
        from mixwell.analysis.report import render_brief

        return render_brief(self.result)


def _if_wanted(wanted: bool | None, build: Callable[[], T]) -> T | None:
    """None stands for "if it can be had"."""
    try:
        return None if wanted is False else build()
    except InputError:
        if wanted:
            raise
        return None


def sample(
    model: str | Formula | StanProgram | dict[str, Any] | Callable[[Any], Any],
    data: Any = None,
    *,
    missing: Literal["refuse", "drop"] = "refuse",
    bagging: BaggingSpec | dict[str, Any] | None = None,
    prior_only: bool = False,
    gradient: Callable[[Any], Any] | bool | None = None,
    keep: Sequence[str] | None = None,
    limits: Limits | None = None,
    **sampler: Any,
) -> Fit:
    """Fit a model. `data` holds columns or rows, and the other keywords are those of a job's `sampler`.

    The model may be a function that gives the log density of a value like `init`: a number, an array or a
    dict of those. `gradient` is then a function too, or True if the first returns both.
    """
    from mixwell.engine.run import Run

    limits, function = limits or Limits(), None
    if callable(model):
        from mixwell.frontends.python import PythonModel

        if data is not None:
            raise refusal(
                "A function takes no `data`: let it refer to its own. Give its start as `init=`.", "/data"
            )
        function = PythonModel(model, gradient, sampler.get("init"), limits)
        function.prior_only = prior_only
        model, sampler["init"] = f"# The Python function {getattr(model, '__name__', model)}", function.init
    elif gradient is not None:
        raise refusal(
            "`gradient` is for a model that is a Python function. Others have their own.", "/gradient"
        )
    if sampler.get("seed") is None:
        sampler["seed"] = secrets.randbelow(SEED_LIMIT)
    options = {"missing": missing, "bagging": bagging, "prior_only": prior_only, "keep": keep}
    spec = validated(FitSpec, {"model": model, "sampler": sampler} | options)
    columns = from_python(data, limits)

    def fit() -> Fit:
        run = Run(spec, columns, limits, function)
        check_keep(run.model.variables, spec.keep)
        result, draws = run.finish()
        return Fit(
            result, kept_in_memory(draws, spec.keep), spec, columns, limits, partial(_itself, run.model)
        )

    return function.sampled_by(fit, can_switch=spec.sampler.method == "auto") if function else fit()


def _itself(model: Model) -> Model:
    return model
