"""Offsets: summands with no coefficient."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixwell.frontends.formula.code import Code
from mixwell.frontends.formula.expansion import Side
from mixwell.frontends.formula.frame import ModelFrame
from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.terms.base import Context
from mixwell.numerics.arrays import Floats


@dataclass(frozen=True)
class Offset:
    code: Code

    def statements(self) -> Iterable[Code]:
        return ()

    def summands(self) -> Iterable[Code]:
        return (self.code,)


def fit_offset(node: Node, context: Context) -> Offset:
    return Offset(context.frame.code(node.sole_operand()).as_factor())


def total_offset(side: Side, frame: ModelFrame) -> Floats:
    """For each training row."""
    codes = [frame.code(node.sole_operand()) for node in side.specials.get("offset", ())]
    return sum((frame.values(code, "offset", broadcast=True) for code in codes), np.zeros(frame.rows))
