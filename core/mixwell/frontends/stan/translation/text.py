"""A program as a model of model text, once its density has been seen to be the program's."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from mixwell.compiler import ops
from mixwell.compiler.ranges import evident_range
from mixwell.data import Column
from mixwell.errors import InputError
from mixwell.frontends.stan.binding import Bound
from mixwell.frontends.stan.runtime import StanError
from mixwell.frontends.stan.translation.agreement import Comparison
from mixwell.frontends.stan.translation.inputs import inputs_of
from mixwell.frontends.stan.translation.interpreter import Interpreter
from mixwell.frontends.stan.translation.positions import Positions
from mixwell.frontends.stan.translation.printing import Printer
from mixwell.frontends.stan.translation.sites import Layout, Site
from mixwell.frontends.stan.translation.tape import Untranslatable
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.checked import CheckedModel, Factor, Report, Role
from mixwell.model.graph_model import CompiledDensity, GraphModel
from mixwell.model.tensors.tensor import elementwise
from mixwell.schema.limits import Limits

_RANGE_DEPTH = 10


@dataclass(frozen=True)
class Translation:
    text: str
    model: GraphModel
    sites: list[Site]
    positions: Positions


def translation_of(bound: Bound, limits: Limits) -> Translation | None:
    try:
        return translate(bound, limits)
    # Odd shapes trip NumPy in many ways, and stanli can sample the program whatever went wrong.
    except (ValueError, LookupError, TypeError, InputError, StanError, RecursionError):
        return None


@np.errstate(all="ignore")
def translate(bound: Bound, limits: Limits) -> Translation:
    run = Interpreter(bound.blocks, inputs_of(bound))
    layout = Layout(run)
    printer = Printer(run.tape, layout)
    bounds = {
        each.name: {side: printer.constant_or_report(cells) for side, cells in each.bounds.items()}
        for each in run.parameters
        if each.cells.size
    }
    margins = [printer.report(cells) for cells in run.margins if cells.size]
    columns = {name: Column(name, cells) for name, cells in printer.columns.items()}
    compiled = _guarded(TextModel(printer.text, columns, limits=limits).checked, margins)
    model = GraphModel(compiled, (), lambda problem: problem)
    positions = Positions(run.parameters, layout.sites, bounds, model.variables)
    if not Comparison(model, positions, bound.program).agrees():
        raise Untranslatable("The densities differ.")
    return Translation(printer.text, model, layout.sites, positions)


def _guarded(checked: CheckedModel, margins: Collection[str]) -> CompiledDensity:
    """Without the reports of these names, and undefined where one is negative, since Stan rejects there."""
    reports = [part for part in checked.parts if isinstance(part, Report) and part.name in margins]
    parts = [part for part in checked.parts if part not in reports]
    unguarded, guards = CompiledDensity(replace(checked, parts=tuple(parts))), []
    for report in reports:
        ((margin,),) = unguarded.space.from_position([report.tensor.lines])
        if evident_range(margin, _RANGE_DEPTH)[0] < 0:
            guard = elementwise(lambda each: ops.where(each >= 0, 0, np.nan), report.tensor)
            guards.append(
                Factor(report.place, "target", Role.POTENTIAL, report.value._replace(numbers=guard))
            )
    return CompiledDensity(replace(checked, parts=(*parts, *guards))) if guards else unguarded
