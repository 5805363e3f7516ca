"""The regularised horseshoe (Piironen and Vehtari 2017, Electron. J. Statist. 11), with brms's arguments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mixwell.frontends.formula.code import Code, call, concatenate, listed, number
from mixwell.frontends.formula.parameters import Parameter
from mixwell.frontends.formula.syntax import Node
from mixwell.frontends.formula.terms.base import Context
from mixwell.frontends.formula.variables.settings import Settings

_ARGUMENTS = ("df", "scale_global", "df_global", "scale_slab", "df_slab", "par_ratio", "autoscale", "main")


@dataclass(frozen=True)
class Horseshoe:
    """Coefficients under equal settings share their global scale."""

    df: float
    scale_global: float
    df_global: float
    scale_slab: float
    df_slab: float
    autoscale: bool

    @classmethod
    def of(cls, prior: Node, context: Context) -> "Horseshoe":
        settings = Settings(prior, context.frame, *_ARGUMENTS, required=0)
        scale = settings.positive("scale_global", 1)
        if "par_ratio" in settings:
            scale = settings.positive("par_ratio") / math.sqrt(context.frame.rows)
        return cls(
            settings.positive("df", 1),
            scale,
            settings.positive("df_global", 1),
            settings.positive("scale_slab", 2),
            settings.positive("df_slab", 4),
            settings.truth("autoscale", default=True),
        )

    def declare(self, units: Sequence[float], context: Context) -> Code:
        """The vector of coefficients. With `autoscale`, the prior is for each divided by its unit."""
        names, definitions, size = context.names, context.definitions, (number(len(units)),)
        prior = _half_t(self.df_global, self.scale_global)
        overall = Parameter(names.fresh("horseshoe_global"), prior, constraint="positive")
        half = number(self.df_slab / 2, 6)
        slab = Parameter(names.fresh(".horseshoe_slab"), call("inv_gamma", half, half))
        local = Parameter(names.fresh(".horseshoe_local"), _half_t(self.df, 1), size, "positive")
        definitions.statements += [each.declaration() for each in (overall, slab, local)]
        spike = concatenate("1 / ", (overall.name * local.name).bracketed(), "^2")
        wide = concatenate("1 / (", number(self.scale_slab, 6), "^2 * ", slab.name, ")")
        unit = listed("[", [number(each) for each in units], "]") if self.autoscale else number(1)
        sds = definitions.named("horseshoe_sds", concatenate(unit, " / ", call("sqrt", spike + wide)))
        coefficients = Parameter(names.fresh(".horseshoe"), call("normal", 0, sds), size)
        definitions.statements.append(coefficients.declaration())
        return coefficients.name


def _half_t(df: float, scale: float) -> Code:
    return call("student_t", number(df, 6), 0, number(scale, 6))
