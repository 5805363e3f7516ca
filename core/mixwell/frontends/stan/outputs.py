"""A program's variables, and their values in each draw, including draws where a generated quantity fails."""

import itertools
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.errors import InputError
from mixwell.frontends.stan import trampolines
from mixwell.frontends.stan.binding import Bound, user_message
from mixwell.frontends.stan.language.syntax import Assignment, Expression, Node
from mixwell.frontends.stan.rewrite.program import GENERATED
from mixwell.frontends.stan.rewrite.recovery import ARMED, INTERNAL, LOST, RecoveryTranslator
from mixwell.frontends.stan.runtime import BridgeStanProgram, Program, StanError
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.result import Notice
from mixwell.schema.variables import Axis, Variable, spans

_STEP = re.compile(rf"{trampolines.SIGNAL}step (-?\d+) (\d+)")
_CODE = "undefined_generated"
_ADVICE = "`output` may have Stan's reason. Keep the arguments within their range, or remove the statement."


class Outputs:
    def __init__(self, bound: Bound, output: trampolines.Output) -> None:
        self._bound, self._output = bound, output
        self._explained = False
        self.notes = ""
        """Stan's reason for the first failure."""
        self.warnings: list[Notice] = []
        """Of the latest call of `values`."""
        # stanli learns some programs' columns from a trial run, and has none if that fails.
        described = bound.program if bound.has_columns else self._recovery and self._recovery.program
        if not described:
            raise bound.columns_error()
        self.variables = [v for v in variables_of(described) if v.name not in INTERNAL]
        places = spans(self.variables)
        self.width = sum(variable.size for variable in self.variables)
        self._order = np.concatenate(
            [np.empty(0, np.int64), *(places[v.name].start + _column_major(v) for v in self.variables)]
        )

    def values(self, positions: Floats, seed: int, first_draw: int) -> Floats:
        stream = seed if self._bound.source.generates_at_random else None
        if self._bound.has_columns:
            program = self._bound.column_program
            with self._output.capturing():
                rows, failed = trampolines.write_rows(
                    program.handle, positions, self.width, stream, first_draw
                )
        else:
            rows, failed = np.empty((len(positions), self.width)), np.ones(len(positions), np.bool_)
        self._bound.raise_size_fault(self._output.signal)
        sites: set[Node | None] = set()
        for row in np.flatnonzero(failed):
            values = None
            faults: list[Node | None] = []
            if self._recovery:
                values, faults = self._recovery.replay(positions[row], stream, first_draw + int(row))
            if values is None:
                values, faults = self._without_generated(positions[row]), [None]
            rows[row] = values
            sites.update(faults)
            if faults:
                self._explain(positions[row])
        self.warnings = sorted(map(self._warning, sites), key=lambda notice: notice.message)
        return rows.take(self._order, axis=1)

    @cached_property
    def _recovery(self) -> "_Recovery | None":
        if GENERATED not in self._bound.blocks:
            return None
        try:
            return _Recovery(self._bound)
        except StanError:
            return None

    @cached_property
    def _parameters_only(self) -> Program:
        return self._bound.build(self._bound.text_without("model", GENERATED))

    def _without_generated(self, position: Floats) -> Floats:
        program = self._parameters_only
        values, failed = trampolines.write_rows(program.handle, position[None], program.width, None, 0)
        values[failed] = np.nan
        return np.pad(values[0], (0, self.width - program.width), constant_values=np.nan)

    def _explain(self, position: Floats) -> None:
        """With other random numbers, so it may find no failure."""
        if self._explained:
            return
        self._explained, bound = True, self._bound
        try:
            with trampolines.Output().capturing():
                BridgeStanProgram(bound.text_without("model"), bound.program.data, bound.seed).generate(
                    position
                )
        except StanError as error:
            self.notes = f"A generated quantity failed: {user_message(str(error))}\n"

    def _warning(self, site: Node | None) -> Notice:
        if site is None:
            message = (
                "In some draws Stan rejected the generated quantities, so all are undefined (NaN) there. "
                "`output` may have its reason. Look at each `reject` and each declared bound."
            )
            return Notice(code=_CODE, message=message)
        heads = [child for child in site.children() if isinstance(child, Expression)]
        calls = [
            e.text for head in heads for e in head.walk() if isinstance(e, Expression) and e.kind == "call"
        ]
        names = sorted({name for name in calls if name.endswith("_rng")} or set(calls))
        lost = f"`{site.name}`" if isinstance(site, Assignment) else "what it controls"
        line = self._bound.source.problem("", site.offset).line
        message = (
            f"In some draws the call of `{'` or `'.join(names)}` on line {line} failed, so {lost} and all "
            f"that is computed from it are undefined (NaN) there. Other variables are kept. {_ADVICE}"
        )
        return Notice(code=_CODE, message=message)


class _Recovery:
    """Runs the program of `RecoveryTranslator`."""

    def __init__(self, bound: Bound) -> None:
        self._source = bound.source
        self._translator = RecoveryTranslator(bound.source, bound.blocks, bound.mode)
        self.program = bound.build(self._translator.text)
        places = spans(list(variables_of(self.program)))
        if LOST not in places:
            raise StanError(self.program.warnings)
        self._flags = places[LOST]
        self._columns = {
            place: places[name] for place, name in enumerate(self._translator.names) if name in places
        }
        self._kept = np.ones(self.program.width, np.bool_)
        for name in INTERNAL:
            self._kept[places[name]] = False
        # What the program prints has been heard once already.
        self._output = trampolines.Output()
        self._expects_failure = bound.has_columns

    def replay(
        self, position: Floats, stream: int | None, draw: int
    ) -> tuple[Floats | None, list[Node | None]]:
        """The draw's columns and the statements that failed, or None if no statement is to blame."""
        sites = self._translator.sites
        extended = np.concatenate([position, [ARMED], np.zeros(len(sites))])[None]
        steps = extended[0, len(position) + 1 :]
        while True:
            self._output.signalled = 0
            with self._output.capturing():
                (row,), (failed,) = trampolines.write_rows(
                    self.program.handle, extended, self.program.width, stream, draw
                )
            if not failed:
                break
            if problem := self._translator.sizes.problem(self._output.signal):
                raise InputError(problem)
            signal = _STEP.match(self._output.signal)
            if not signal or (site := int(signal[1])) < 0 or steps[site]:
                return None, []
            steps[site] = int(signal[2])
        if self._expects_failure and not steps.any():
            # A declared bound was broken, and this version has none.
            return None, []
        for place in np.flatnonzero(row[self._flags]):
            row[self._columns.get(int(place), slice(0))] = np.nan
        return row[self._kept], [sites[site] for site in np.flatnonzero(steps)]


def variables_of(program: Program) -> Iterator[Variable]:
    start = 0
    for name, columns in itertools.groupby(program.column_names(), lambda column: column.partition(b".")[0]):
        # The last element's indices are the sizes.
        *_, last = columns
        axes = tuple(Axis(size=int(index)) for index in last.split(b".")[1:])
        derived = "reported" if start < program.first_generated else "generated"
        kind: Any = "parameter" if start < program.parameter_columns else derived
        variable = Variable(name=name.decode(), axes=axes, kind=kind, first_index=1)
        start += variable.size
        yield variable


def _column_major(variable: Variable) -> Ints:
    """The place of each element among Stan's columns for the variable."""
    return np.arange(variable.size).reshape(variable.shape, order="F").ravel()
