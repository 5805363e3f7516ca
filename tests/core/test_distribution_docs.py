"""The table in docs/distributions.md. Run as a module, this rewrites it."""

import re
from pathlib import Path

from mixwell.distributions import DISTRIBUTIONS
from mixwell.distributions.base import REAL

PAGE = Path(__file__).parents[2] / "docs" / "distributions.md"


def table():
    lines = ["| Distribution | Value | Arguments | Cdf | Meaning |", "|---|---|---|---|---|"]
    for name, d in DISTRIBUTIONS.items():
        limits = [f"`{key}`: {domain.description}" for key, domain in d.arguments.items() if domain != REAL]
        cells = [f"`{name}({', '.join(d.arguments)})`", d.support.description, "; ".join(limits)]
        lines.append(f"| {' | '.join(cells)} | {'yes' if d.log_cdf else ''} | {d.summary} |")
    return "\n".join(lines) + "\n"


def regenerated():
    page, count = re.subn(r"\| Distribution \|.*\n(\|.*\n)*", lambda _: table(), PAGE.read_text("utf-8"))
    assert count == 1
    return page


def test_the_table_is_current():
    assert PAGE.read_text("utf-8") == regenerated(), "Run: python -m tests.core.test_distribution_docs"


if __name__ == "__main__":
    PAGE.write_text(regenerated(), "utf-8")
