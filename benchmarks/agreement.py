"""Reference cases, and the rule by which a fit agrees with a reference posterior."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mixwell.schema.result import Estimate

EXACT_CASES = Path(__file__).parent / "exact"

MEAN_TOLERANCE = 4.5
"""In Monte Carlo standard errors, the fit's and the reference's combined."""
SD_TOLERANCE = 0.2
"""As a share of the reference's sd."""

Reference = Mapping[str, Mapping[str, float]]
"""The posterior `mean`, `sd` and the mean's own `mcse`, by element name."""


@dataclass(frozen=True)
class Case:
    name: str
    model: Any
    data: dict[str, Any]
    reference: Reference


def load_case(folder: Path) -> Case:
    """Reads a folder that holds `model.txt` or `model.stan`, `data.json` and `reference.json`."""
    (file,) = folder.glob("model.*")
    text = file.read_text(encoding="utf-8")
    return Case(
        name=folder.name,
        model={"stan": text} if file.suffix == ".stan" else text,
        data=json.loads((folder / "data.json").read_bytes()),
        reference=json.loads((folder / "reference.json").read_bytes()),
    )


def disagreements(summary: Iterable[Estimate | Mapping[str, Any]], reference: Reference) -> list[str]:
    """One line for each way in which the summary's rows, as objects or as JSON, miss the reference."""
    plain = (row.model_dump() if isinstance(row, Estimate) else row for row in summary)
    rows = {row["name"]: row for row in plain}
    found = []
    for name, expected in reference.items():
        if name not in rows:
            found.append(f"{name}: not in the summary")
            continue
        mean, sd, mcse = (rows[name][figure] for figure in ("mean", "sd", "mcse_mean"))
        if mean is None or sd is None:
            found.append(f"{name}: undefined")
            continue
        # A constant has no standard error. The comparisons are written so that NaN fails them.
        allowed = MEAN_TOLERANCE * math.hypot(mcse or 0.0, expected["mcse"])
        if not abs(mean - expected["mean"]) <= allowed:
            found.append(f"{name}: mean {mean:.6g}, expected {expected['mean']:.6g} ± {allowed:.2g}")
        if not abs(sd - expected["sd"]) <= SD_TOLERANCE * expected["sd"]:
            found.append(f"{name}: sd {sd:.4g}, expected {expected['sd']:.4g}")
    return found
