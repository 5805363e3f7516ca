"""One yardstick for every sampler's draws, and one core to run on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell.analysis.diagnostics import summarise
from mixwell.numerics.arrays import Floats
from mixwell.schema.variables import Axis, Variable

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass
class Measurement:
    """One run. An ESS is the least bulk ESS of any element."""

    seconds: float
    compile_seconds: float
    ess: float
    ess_squares: float
    """Of the squared deviations from the mean, which antithetic chains cannot flatter."""
    r_hat: float
    summary: list[dict[str, Any]]
    disagreements: list[str] = field(default_factory=list)


def measure(draws: Floats, names: Sequence[str], seconds: float, compile_seconds: float) -> Measurement:
    """Of chains × draws × the named columns."""
    plain = summarise(draws)
    squares = summarise((draws - plain.mean) ** 2)
    # An ESS is undefined where a chain never moved, and that is no sample at all.
    ess, ess_squares = (float(np.nan_to_num(figures.ess_bulk).min()) for figures in (plain, squares))
    rows = zip(names, plain.mean.tolist(), plain.sd.tolist(), plain.mcse_mean.tolist(), strict=True)
    summary = [{"name": name, "mean": mean, "sd": sd, "mcse_mean": mcse} for name, mean, sd, mcse in rows]
    return Measurement(seconds, compile_seconds, ess, ess_squares, float(plain.r_hat.max()), summary)


def as_reference(measurement: Measurement) -> dict[str, dict[str, float]]:
    return {
        row["name"]: {"mean": row["mean"], "sd": row["sd"], "mcse": row["mcse_mean"]}
        for row in measurement.summary
    }


def columns(arrays: Mapping[str, Floats]) -> tuple[Floats, list[str]]:
    """Variables of chains × draws × shape side by side, and their elements' names, counting from 0."""
    variables = [
        Variable(name=name, axes=tuple(Axis(size=size) for size in array.shape[2:]))
        for name, array in arrays.items()
    ]
    flat = [array.reshape(*array.shape[:2], -1) for array in arrays.values()]
    return np.concatenate(flat, axis=2), [name for v in variables for name in v.element_names()]


def use_one_core() -> None:
    """For this process and those that it starts. Only Linux can pin a process to a core."""
    import scipy.linalg  # noqa: F401  Its BLAS has to be loaded before it can be limited.
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"), XLA_FLAGS="--xla_cpu_multi_thread_eigen=false")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
