"""Columns read as labels: a column itself, `interaction(a, b)` or `contrast(g)`."""

import json
from collections.abc import Sequence

import numpy as np

from mixwell.data import Labels
from mixwell.frontends.text.syntax import Expression


def is_factor(expression: Expression) -> bool:
    return expression.kind == "column" or expression.calls("interaction", "contrast")


def without_contrast(factor: Expression) -> Expression:
    return factor.operands[0] if factor.calls("contrast") and len(factor.operands) == 1 else factor


def parts_of(factor: Expression) -> Sequence[Expression]:
    factor = without_contrast(factor)
    return factor.operands if factor.calls("interaction") else [factor]


def key_of(factor: Expression) -> tuple[str, ...]:
    """Its columns. Factors with the same key have the same labels."""
    return tuple(part.value for part in parts_of(factor))


def interaction(factors: Sequence[Labels]) -> Labels:
    """The combinations that occur, spelt `a:b`. No label may be missing."""
    if len(factors) == 1:
        return factors[0]
    codes = np.zeros(len(factors[0].codes), np.int64)
    for factor in factors:
        _, first, codes = np.unique(
            codes * len(factor.levels) + factor.codes, return_index=True, return_inverse=True
        )
    parts = [[_spelt(factor.levels[code]) for code in factor.codes[first].tolist()] for factor in factors]
    return Labels(codes, tuple(map(":".join, zip(*parts, strict=True))))


def _spelt(label: str) -> str:
    """Quoted where two combinations could otherwise read the same."""
    return json.dumps(label, ensure_ascii=False) if ":" in label or '"' in label else label
