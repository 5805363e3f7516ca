"""Model text with its data, as a `Model`."""

from functools import partial
from typing import Literal

from mixwell.data import Data
from mixwell.data.table import DEFAULT_LIMITS
from mixwell.frontends.text.lowering import lower
from mixwell.frontends.text.parser import parse
from mixwell.frontends.text.syntax import column_names
from mixwell.model.graph_model import CompiledDensity, GraphModel
from mixwell.model.places import Reword, rewording
from mixwell.model.rows.dropping import without_gaps
from mixwell.schema.limits import Limits


class TextModel(GraphModel):
    """Building one checks the text and the data, and compiles nothing."""

    def __init__(
        self,
        text: str,
        data: Data,
        missing: Literal["refuse", "drop"] = "refuse",
        limits: Limits = DEFAULT_LIMITS,
        reword: Reword = lambda problem: problem,
    ) -> None:
        """A front end that writes model text can `reword` every problem in the terms of its own source."""
        with rewording(reword):
            statements = parse(text, data, limits)
            bind = partial(lower, statements, limits)
            checked, dropped_rows = without_gaps(bind, data, column_names(statements), missing)
        super().__init__(CompiledDensity(checked), dropped_rows, reword)
