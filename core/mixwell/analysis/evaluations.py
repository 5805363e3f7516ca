"""The posterior of expressions over a job's variables: lifts, ratios, the chance that one beats another."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mixwell.analysis.spreads import chosen_draws, headers
from mixwell.analysis.summary import HELD_VALUES, SUMMARY_OPERATIONS, Row, summary_rows
from mixwell.compiler.evaluate import value_of
from mixwell.compiler.graph import Node, walk
from mixwell.compiler.rewrite import window
from mixwell.data import Data
from mixwell.errors import refusal
from mixwell.frontends.text.evaluation import Expressions, lower_expressions
from mixwell.frontends.text.text_model import TextModel
from mixwell.model.tensors.axes import described
from mixwell.model.tensors.tensor import Tensor
from mixwell.numerics.angles import unwrapped
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.limits import Limits
from mixwell.schema.questions import EvaluationOptions
from mixwell.schema.variables import Variable
from mixwell.storage.draws import Draws

_BLOCK_VALUES = 2**18  # Of any one array between the draws and an expression's value.


def evaluation(
    model: TextModel | None,
    draws: Draws,
    data: Data,
    replacements: Data,
    options: EvaluationOptions,
    seed: int,
    limits: Limits,
) -> dict[str, Any]:
    """The fields of an `Evaluation`, over every kept draw. `model` is None unless it is model text."""
    group = draws.layout.groups["posterior"]
    count = group.chains * group.draws
    if not count:
        raise refusal("This job kept no draws, so there is nothing to evaluate.")
    lowered = lower_expressions(options.expressions, group.variables, model, data, replacements, limits)
    _check_size(lowered, count, options, limits)
    chosen, given = chosen_draws(options.draws, count, seed), _given(lowered, draws)
    first_index = max((variable.first_index for variable in group.variables), default=0)
    rows: list[Row] = []
    joint = {}
    for name, tensor in lowered.tensors.items():
        variable = Variable(name=name, axes=described(tensor.axes), first_index=first_index)
        own: dict[int, Row] = {}
        names, kept = variable.element_names(), np.empty((len(chosen), variable.size))
        for elements, values in _blocks(tensor, given, count):
            kept[:, elements] = values[chosen]
            circular = np.full(len(elements), name in lowered.angles)
            chains = unwrapped(values.reshape(group.chains, group.draws, -1), circular)
            own.update(
                zip(elements, summary_rows([names[k] for k in elements], chains, options), strict=True)
            )
        rows += [own[element] for element in range(variable.size)]
        joint[name] = kept.reshape(len(chosen), *variable.shape)
    return {"summary": rows, **({"draws": joint} if options.draws else {})}


def _check_size(lowered: Expressions, draws: int, options: EvaluationOptions, limits: Limits) -> None:
    lines = [line for tensor in lowered.tensors.values() for line in tensor.lines]
    elements = sum(line.size for line in lines)
    operations = sum(_cost(node) for line in lines for node in walk([line]) if node.varies)
    width = len(headers(options)) + (options.draws or 0)
    limits.enforce_output(elements * width, draws * (operations + elements * SUMMARY_OPERATIONS))
    read = draws * sum(node.size for node in lowered.inputs)
    limits.enforce("max_array_elements", read, "The number of values in the draws used", "/expressions")


def _cost(node: Node) -> int:
    return max(node.size, sum(arg.size for arg in node.args))


def _given(lowered: Expressions, draws: Draws) -> dict[Node, Floats]:
    """Only the columns that are used are read."""
    if not lowered.inputs:
        return {}
    columns = np.concatenate([np.arange(s.start, s.stop, s.step) for s in lowered.inputs.values()])
    values = draws.array("posterior", columns).reshape(-1, len(columns))
    ends = np.cumsum([node.size for node in lowered.inputs])
    return dict(zip(lowered.inputs, np.split(values, ends[:-1], axis=1), strict=True))


def _blocks(tensor: Tensor, given: Mapping[Node, Floats], draws: int) -> Iterator[tuple[Ints, Floats]]:
    """Some elements' places, last index fastest, and their values as draws × elements."""
    length, step = tensor.node.size, max(1, HELD_VALUES // draws)
    for k, line in enumerate(tensor.lines):
        places = (
            k * length + np.arange(length) if tensor.by_rows else k + np.arange(length) * len(tensor.lines)
        )
        for start in range(0, length, step):
            stop = min(start + step, length)
            (node,) = window([line], start, stop) if length > step else (line,)
            yield places[start:stop], _values(node, given, draws)


def _values(node: Node, given: Mapping[Node, Floats], draws: int) -> Floats:
    nodes, values = walk([node]), np.empty((draws, node.size))
    used = [each for each in nodes if each in given]
    step = max(1, _BLOCK_VALUES // max(map(_cost, nodes))) if node.varies else draws
    for start in range(0, draws, step):
        values[start : start + step] = value_of(
            node, {each: given[each][start : start + step] for each in used}
        )
    return values
