"""The state of one posterior's sampling: its course, which the coordinator keeps, and its chains' tasks."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mixwell.engine.search import Search
from mixwell.engine.warmup import Warmup
from mixwell.inference.chain import Chain
from mixwell.inference.peaks import Peak
from mixwell.schema.result import Result
from mixwell.storage.states import Array

OUTPUT_CHARACTERS = 10_000


@dataclass
class Course:
    search: Search
    warmup: Warmup | None = None
    phase: Literal["starts", "warmup", "sampling"] = "starts"
    restarts: int = 0
    earlier_warmup: int = 0
    """Steps of the warm-ups that restarts threw away."""
    trace_rows: int = 0
    last_ess: float = 0.0
    last_draws: int = 0
    stalls: int = 0
    """Extensions in a row that hardly raised the effective sample size."""
    sampling_seconds: float = 0.0
    diagnostics_seconds: float = 0.0
    output: str = ""
    result: Result | None = None
    """Set at the end."""


@dataclass
class ChainTask:
    number: int
    chain: Chain
    centring: Array
    warming_up: bool
    peaks: list[Peak] = field(default_factory=list)
    """The modes, if there are several."""
    visits: Array = field(default_factory=lambda: np.empty(0))
    """The kept draws that belong to each."""
    seconds: float = 0.0
    output: str = ""

    @property
    def fraction(self) -> float:
        return self.chain.step / self.chain.stretch.steps

    @property
    def draws(self) -> int:
        return 0 if self.warming_up else self.chain.step // self.chain.stretch.thin
