"""What an operation declares. The passes consult this record, and the definitions are in `ops/`.

| Subclass of   | Element i of the result depends on        | Compiled as                            |
|---------------|-------------------------------------------|----------------------------------------|
| `Operation`   | any element of any argument               | code of its own, from memory to memory |
| `Reduction`   | any element of its first argument         | an accumulator in a loop over rows     |
| `RowWise`     | row i, and some arguments as a whole      | registers in the loop that needs it    |
| `Elementwise` | element i of each argument (in `ops/`)    | the same                               |

So an operation couples its rows unless it says otherwise.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from mixwell.compiler.graph import OPERATIONS, Node, fill, make

if TYPE_CHECKING:
    from mixwell.compiler.codegen.lanes import Lanes, RowLoop
    from mixwell.compiler.codegen.memory import Address, Memory

# Costs of one element, in vector lanes: a scalar instruction takes as long as a whole register does.
VECTOR_COST = 0.5
SCALAR_COST = 4
CALL_COST = 100

Interval: TypeAlias = tuple[float, float]
UNBOUNDED: Interval = (-math.inf, math.inf)

Guard: TypeAlias = Callable[[Node], bool]
"""Whether a partial derivative may be infinite or NaN where the adjoint is 0. The product must then be 0."""


class Flow(NamedTuple):
    """A contribution to the adjoint of `arg`, for its elements from `start` on."""

    arg: Node
    value: Node
    start: int = 0


class Operation(ABC):
    """Each has one instance, which is called to build a node."""

    elementwise = False
    computed = True
    """False if its value is already in memory, at its `address`."""
    rearranges = False
    """Whether each of its elements is a copy of an element of its first argument."""
    whole_valued = False
    stays_finite = False
    """Whether finite arguments of any realistic size give a finite value."""
    absorbs = True
    """Whether it may be finite where an argument is not, as `where` and exp(-inf) are."""

    def __init__(self, name: str) -> None:
        if OPERATIONS.setdefault(name, self) is not self:
            raise ValueError(f"There is already an operation named {name}.")
        self.name = name

    @abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Node:
        """Checks the arguments' sizes, and makes a node of the result's size, or a simpler equal one."""

    @abstractmethod
    def value(self, *args: Any, **kwargs: Any) -> Any:
        """(node, *arrays) to its value by NumPy. Elements run along the last axis, after any of draws."""

    def gradient(self, node: Node, adjoint: Node, needs_guard: Guard) -> Iterable[Flow]:
        """The vector-Jacobian product, for each argument that varies."""
        raise NotImplementedError(f"{self.name} has no gradient.")

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        """The same operation on other arguments of the same sizes."""
        return make(self.name, args, node.size, node.attribute)

    def bounds(self, node: Node, of_arg: Callable[[Node], Interval]) -> Interval:
        """An interval that holds every element but NaN."""
        return of_arg(node.args[0]) if self.rearranges else UNBOUNDED

    def fixed(self, node: Node, args: Sequence[Node]) -> Node:
        """The elements that no parameter moves, with NaN for the others, given the same of its arguments."""
        return self.rebuild(node, args) if self.rearranges else fill(math.nan, node.size)

    def expand(self, node: Node, args: Sequence[Node]) -> Node | None:
        """The same value from simpler operations, if it has no code of its own."""
        return None

    def cost(self, node: Node) -> float:
        """Of computing one element or, for a reduction, of taking in one row."""
        return VECTOR_COST

    def read_whole(self, node: Node) -> Sequence[Node]:
        """The arguments that must be complete in memory before it starts."""
        return [arg for arg in node.args if arg.size > 1]

    def address(self, node: Node, memory: "Memory") -> "Address":
        return memory.scratch(node.size)

    def emit(self, node: Node, scalars: "Lanes") -> None:
        """Writes code that stores all elements at `scalars.memory.vector(node)`."""
        raise NotImplementedError(f"{self.name} can be computed of data only.")


class RowWise(Operation):
    """Row i of the result needs the first `shared` arguments, and only row i of the others."""

    shared = 0

    def aligned(self, node: Node) -> Sequence[Node]:
        return node.args[self.shared :]

    def window(self, node: Node, args: Sequence[Node], start: int, stop: int) -> Node:
        """Rows `start` to `stop`, given the shared arguments and those rows of the aligned ones."""
        return self.on_rows(node, args, stop - start)

    def on_rows(self, node: Node, args: Sequence[Node], count: int) -> Node:
        """The same operation where the aligned arguments have `count` other rows."""
        return self.rebuild(node, args)

    def read_whole(self, node: Node) -> Sequence[Node]:
        return node.args[: self.shared]

    def read_in_registers(self, node: Node) -> Sequence[Node]:
        """The arguments that `emit_rows` expects in `lanes.values`."""
        return self.aligned(node)

    @abstractmethod
    def emit_rows(self, node: Node, lanes: "Lanes") -> str:
        """Writes code for the current rows, and returns the register."""


class Reduction(Operation):
    """Takes in the rows of its first argument as a loop computes them."""

    def read_in_registers(self, node: Node) -> Sequence[Node]:
        """The arguments that `in_loop` expects in `rows.values`. The others must be data."""
        return node.args[:1]

    def read_whole(self, node: Node) -> Sequence[Node]:
        return ()

    def before_loop(self, node: Node, rows: "RowLoop") -> Any:
        """Returns any state that `in_loop` needs."""
        return None

    @abstractmethod
    def in_loop(self, node: Node, rows: "RowLoop", value: str, state: Any) -> Any:
        """Takes in `value`, whose lanes past the end must be masked. Returns the state for `after_loop`."""

    def after_loop(self, node: Node, rows: "RowLoop", state: Any) -> None:
        """Leaves a scalar result in `rows.scalars.values`, and a vector in memory."""
