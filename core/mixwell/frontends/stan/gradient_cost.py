"""The cost of one gradient, from stanli's report of its graph. A thousand units are about 0.1 µs.

The data's size would mislead: a regression on any number of rows is a few dozen operations once it is reduced
to sufficient statistics, and a differential equation on twenty numbers is millions.
"""

from typing import Any

import orjson

# Costs: of a call, of dispatching one operation, and of one element or instruction of each kind.
_CALL = 300
_OPERATION = 200
_PLAIN_ELEMENT = 4
_NORMAL_ELEMENT = 25
_TRANSCENDENTAL_ELEMENT = 150
_INSTRUCTION = 90
_SOLVED_ELEMENT = 20_000

_MAX_PARSED_REPORT_BYTES = 2**25
_FACTORISATION_EXPONENT = 1.5
"""An n × n matrix has n² elements and takes n³ steps to factorise."""
VALUE_ONLY_SHARE = 0.6
"""The cost of the log density alone, as a share of the cost with its gradient."""

# Parts of the names of stanli's operations.
_LOOPS = ("OP_REGION_MAP", "OP_LOOP")
_SOLVERS = ("ODE", "DAE", "ALGEBRA", "QUADRATURE")
_NORMAL = ("GAUSSIAN", "NORMAL_LPDF", "NORMAL_GROUPED", "NORMAL_ID")
_PARTIAL_ACCESS = ("INDEX", "SLICE", "GATHER")
_FACTORISATIONS = ("CHOLESKY", "EIGEN", "INVERSE", "MDIVIDE", "DETERMINANT", "MATRIX_EXP", "MULTI_")
_TRANSCENDENTAL = ("LPDF", "LPMF", "CDF", "LOG", "EXP", "LSE", "POW", "GAMMA", "PHI", "TANH", "SOFTMAX")


def cost_of(report: bytes) -> float:
    # The part on a draw's values comes later, and can be a thousand times as long.
    report = report[: report.index(b',"write_array":')] + b"}"
    if len(report) > _MAX_PARSED_REPORT_BYTES:
        # Only an unrolled loop of scalar operations is this long, and each takes about `_OPERATION` bytes.
        return float(len(report))
    return _CALL + _nested_cost(orjson.loads(report)["log_prob"])


def _nested_cost(node: Any) -> float:
    """Sums over operations at any depth. A loop that stanli did not unroll reports its `instructions`."""
    if isinstance(node, list):
        return sum(map(_nested_cost, node))
    if not isinstance(node, dict):
        return 0.0
    own = _operation_cost(node) if "input_elements" in node else _INSTRUCTION * node.get("instructions", 0)
    inner = sum(_nested_cost(value) for key, value in node.items() if key != "input_elements")
    # The report does not say how often a loop runs. Its largest operand is the best guess.
    passes = max([node["output_elements"], *node["input_elements"]]) if node.get("operation") in _LOOPS else 1
    return own + passes * inner


def _operation_cost(operation: dict[str, Any]) -> float:
    name, inputs = operation["operation"], operation["input_elements"]
    output = operation["output_elements"]
    largest = max([output, *inputs])

    def is_one_of(words: tuple[str, ...]) -> bool:
        return any(word in name for word in words)

    if is_one_of(_SOLVERS):
        work = _SOLVED_ELEMENT * output
    elif is_one_of(_PARTIAL_ACCESS):
        work = _PLAIN_ELEMENT * min([output, *inputs[1:2]])
    elif is_one_of(_FACTORISATIONS):
        work = _PLAIN_ELEMENT * largest**_FACTORISATION_EXPONENT
    elif is_one_of(_NORMAL):
        work = _NORMAL_ELEMENT * largest
    elif "GLM" in name:
        # The largest input is the matrix, and another has one coefficient for each of its columns.
        # An intercept for each row is longer than that.
        rows = largest / min((size for size in inputs if 1 < size < largest), default=1)
        work = _PLAIN_ELEMENT * largest + _TRANSCENDENTAL_ELEMENT * rows
    elif is_one_of(_TRANSCENDENTAL):
        work = _TRANSCENDENTAL_ELEMENT * largest
    else:
        work = _PLAIN_ELEMENT * (output + sum(inputs))
    return float(_OPERATION + work)
