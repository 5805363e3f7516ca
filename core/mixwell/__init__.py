"""Bayesian inference in one process: model, density, draws, diagnostics."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixwell.fit import Fit, sample

__all__ = ["Fit", "sample"]


def __getattr__(name: str) -> Any:
    # On first use, so that a client can import the spec and the result without the numerical stack.
    if name in __all__:
        if not find_spec("mixwell.fit"):
            raise ImportError(f"`mixwell.{name}` needs the full package, and this is `mixwell-client`.")
        from mixwell import fit

        return getattr(fit, name)
    raise AttributeError(f"module 'mixwell' has no attribute {name!r}")
