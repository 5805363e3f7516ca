"""A program cut down to what some generated quantities need, to run them on new data with the kept draws.

The model block goes, and so does data that only it reads, such as the outcome. Parameters lose their
constraints, so that a position is just their values.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mixwell.errors import InputError, refusal, suggestion
from mixwell.frontends.stan.check import reading
from mixwell.frontends.stan.language.dependence import Dependence
from mixwell.frontends.stan.language.editing import with_block, without_statements
from mixwell.frontends.stan.language.parser import parse
from mixwell.frontends.stan.language.source import POINTER, Source
from mixwell.frontends.stan.language.syntax import Expression
from mixwell.frontends.stan.language.terms import declarations, names_in
from mixwell.frontends.stan.rewrite.program import GENERATED, declaration_text
from mixwell.numerics.arrays import Ints
from mixwell.schema.variables import Variable, spans

LOG_LIKELIHOOD = "log_lik"
# What a program learns from its data with these, as a centre or a basis, belongs to the fit.
_SUMMARIES = {"mean", "sd", "variance", "min", "max", "sum", "quantile", "qr_thin_Q", "qr_thin_R"}


class Generation:
    def __init__(self, source: Source) -> None:
        with reading(source):
            self._blocks = blocks = parse(source)
        self._source = source
        self._flow = Dependence({name: blocks[name] for name in blocks if name not in ("functions", "model")})
        self._generated = declarations(blocks, GENERATED)

    def chosen(self, outcome: str | None, given: Collection[str] | None) -> list[str]:
        """By default, the generated quantities that read the `given` data, and look most like outcomes."""
        if outcome is not None:
            if outcome not in self._generated:
                hint = suggestion(outcome, self._generated)
                raise refusal(f"The program has no generated quantity `{outcome}`.{hint}", "/outcome")
            names = [outcome]
        elif not (names := [name for name in self._generated if name != LOG_LIKELIHOOD]):
            raise refusal(
                "A Stan job predicts by its generated quantities, and this program has none to predict. Add "
                "one,"
                "such as `y_new = normal_rng(a + b * x_new, sigma)`, and fit it again.",
                POINTER,
            )
        behind = {name: self._flow.behind([name]) for name in names}
        if given is not None and not (names := [name for name in names if behind[name] & set(given)]):
            read = [name for name in self._source.data_names if any(name in each for each in behind.values())]
            listed = ", ".join(f"`{name}`" for name in read) or "no data"
            raise refusal(f"The new data would change nothing: what is predicted reads {listed}.", "/data")
        random = {step.sets for step in self._flow.steps if step.block == GENERATED and step.is_random}
        ranks = {name: (bool(behind[name] & random), bool(self._generated[name].type.axes)) for name in names}
        return [name for name in names if ranks[name] == max(ranks.values())]

    def program(
        self, names: Sequence[str], changed: set[str], fitted: Sequence[Variable]
    ) -> tuple[str, Ints]:
        """Its text, and for each coordinate of its position, the column of the job's draws."""
        # Loops stay, even if empty. So do statements that set nothing, and the random numbers of the job.
        stay = [s for s in self._flow.steps if not s.sets or (s.block == "transformed data" and s.is_random)]
        roots = [name for step in stay for name in (*step.reads, step.sets or "")]
        conditions = (condition for step in self._flow.steps for condition in step.conditions)
        needed = self._flow.behind([*names, *roots, *names_in(*conditions)])
        self._check_fit_holds(self._flow.behind(names), changed)
        unneeded = [step.statement for step in self._flow.steps if step.sets and step.sets not in needed]
        texts, columns = self._free_parameters({v.name: v for v in fitted}, spans(fitted), needed)
        text = without_statements(self._source, unneeded)
        text = with_block(Source(text), "model", "")
        return with_block(Source(text), "parameters", " ".join(texts)), columns

    def _free_parameters(
        self, fitted: Mapping[str, Variable], where: Mapping[str, slice], needed: set[str]
    ) -> tuple[list[str], Ints]:
        texts, columns = [], [np.empty(0, np.int64)]
        for name, declared in declarations(self._blocks, "parameters").items():
            if name in needed:
                kind = declared.type
                shape = fitted[name].shape if name in fitted else (0,) * kind.axes
                texts.append(
                    declaration_text(name, kind.element, kind.depth, list(map(str, shape)), ()) + ";"
                )
                own = np.arange(np.prod(shape, dtype=int)).reshape(shape) + where.get(name, slice(0, 0)).start
                # A position holds a matrix column by column.
                columns.append((own.swapaxes(-1, -2) if kind.element == "matrix" else own).ravel())
        return texts, np.concatenate(columns)

    def _check_fit_holds(self, needed: set[str], changed: set[str]) -> None:
        """Refuses new data under which the parameters would not mean what they did."""
        model = [self._blocks["model"]] if "model" in self._blocks else []
        fitted_to = self._flow.behind(names_in(*model))
        for name, declared in declarations(self._blocks, "parameters").items():
            if name in needed and (causes := self._flow.behind(names_in(*declared.sizes)) & changed):
                detail = (
                    f"The size of `{name}` depends on `{min(causes)}`, so that must keep its value. "
                    "Declare separate data for the new rows."
                )
                raise InputError(self._source.problem(detail, declared.offset))
        for step in self._flow.steps:
            if step.block == "transformed data" and step.sets in needed & fitted_to:
                for call in step.calls:
                    self._check_summary(call, changed)

    def _check_summary(self, call: Expression, changed: set[str]) -> None:
        if call.text in _SUMMARIES and (causes := self._flow.behind(names_in(call)) & changed):
            detail = (
                f"`{call.text}` would be redone on the new `{min(causes)}`, but the parameters were "
                "fitted with its old value. Declare separate data for the new rows."
            )
            raise InputError(self._source.problem(detail, call.offset))
