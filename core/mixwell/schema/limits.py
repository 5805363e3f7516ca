"""Limits on what one job may ask for. The service reads them from its settings."""

from pydantic import BaseModel, PositiveInt

from mixwell.errors import LimitError, Problem


class Limits(BaseModel):
    max_model_characters: PositiveInt = 200_000
    max_model_nesting: PositiveInt = 64
    max_model_operations: PositiveInt = 50_000
    max_parameters: PositiveInt = 100_000
    max_array_elements: PositiveInt = 200_000_000
    max_table_bytes: PositiveInt = 2 * 2**30
    max_draw_values: PositiveInt = 250_000_000
    max_refits: PositiveInt = 1000
    max_output_values: PositiveInt = 25_000_000
    max_output_operations: PositiveInt = 200_000_000_000

    def enforce(self, name: str, amount: int, what: str, pointer: str = "") -> None:
        """Refuse an `amount` past the limit called `name`; `what` says what was counted."""
        limit = getattr(self, name)
        if amount > limit:
            detail = f"{what} is {amount:,}, past the limit of {limit:,} ({name})."
            raise LimitError(Problem(detail=detail, pointer=pointer))

    def enforce_output(self, values: int, operations: int) -> None:
        """For a summary, an evaluation, predictions or effects, before the work starts."""
        self.enforce("max_output_values", values, "The number of values in the answer")
        self.enforce("max_output_operations", operations, "The answer's count of operations over all draws")
