"""Checks of the sizes that Stan requires to match and stanli does not.

stanli lets an assignment resize a variable, and broadcasts a container of one element as if it were a scalar.
A check is a statement of its own where it can be, which leaves the expression as it was. Otherwise the value
is passed through a function that checks it. stanli folds either away when the data settles the sizes.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence

from mixwell.errors import Problem
from mixwell.frontends.stan.language.parser import distribution_of
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.rewrite.library import PREFIX, Library
from mixwell.frontends.stan.rewrite.values import Shape, Value, sizes_of
from mixwell.frontends.stan.trampolines import SIGNAL

_ANY = "-1"
_FAULT = re.compile(rf"{SIGNAL}size (\d+) \[([-\d, ]*)\] \[([-\d, ]*)\]")
_GLM = ("n", "nk", "n", "k", "n")
_MULTI_NORMAL = ("nk", "nk", "kk")
# A letter for each axis of each argument: axes with the same letter must match. An argument with fewer axes
# takes the last letters.
_AXES: dict[str, tuple[str, ...]] = {
    "fma": ("mn", "mn", "mn"),
    "diag_pre_multiply": ("m", "mn"),
    "diag_post_multiply": ("mn", "n"),
    "quad_form_diag": ("nn", "n"),
    "binomial_logit_glm": ("n", *_GLM),
    "categorical_logit_glm": ("n", "nk", "c", "kc"),
    "ordered_logistic_glm": ("n", "nk", "k", "c"),
    "dirichlet": ("nk", "nk"),
    "bernoulli_logit_glm_rng": _GLM[1:],
    **dict.fromkeys(("ordered_logistic", "ordered_probit"), ("n", "n", "nk")),
    **dict.fromkeys(("multi_gp", "multi_gp_cholesky"), ("kn", "nn", "k")),
    **dict.fromkeys(("multi_normal", "multi_normal_cholesky", "multi_normal_prec"), _MULTI_NORMAL),
    **dict.fromkeys(("multi_normal_rng", "multi_normal_cholesky_rng"), _MULTI_NORMAL[1:]),
    **dict.fromkeys(("multi_student_t", "multi_student_t_cholesky"), ("nk", "", "nk", "kk")),
    **dict.fromkeys(
        ("bernoulli_logit_glm", "poisson_log_glm", "neg_binomial_2_log_glm", "normal_id_glm"), _GLM
    ),
    **{f"gp_{kernel}_cov": ("nd", "", "d") for kernel in ("exp_quad", "exponential", "matern32", "matern52")},
}
_MULTIVARIATE = re.compile("categorical|multi|dirichlet|wishart|lkj|matrix_normal|gaussian_dlm|hmm|laplace")


class SizeChecks:
    def __init__(self, source: Source, library: Library, *, enabled: bool) -> None:
        self._source, self._library = source, library
        self._enabled = enabled
        self._checks: list[tuple[int, str]] = []
        self._statements: list[str] | None = None

    @contextlib.contextmanager
    def collecting(self, statements: list[str] | None) -> Iterator[None]:
        """Meanwhile, checks go to `statements`. None is for code that may not run, or may run again."""
        outer, self._statements = self._statements, statements
        yield
        self._statements = outer

    def problem(self, message: str) -> Problem | None:
        """The fault, if `message` is from a check that failed."""
        if not (fault := _FAULT.search(message)):
            return None
        offset, subject = self._checks[int(fault[1])]
        found, wanted = (re.findall(r"-?\d+", sizes) for sizes in fault.groups()[1:])
        wanted = [given if size == _ANY else size for given, size in zip(found, wanted, strict=True)]
        detail = (
            f"Sizes do not match: {subject} has size {' × '.join(found)}, but needs {' × '.join(wanted)}."
        )
        return self._source.problem(detail, offset)

    def require(self, value: Value, shape: Shape, offset: int, subject: str) -> Value:
        """`value`, checked on each axis for which `shape` has a size."""
        wanted = [
            size if size and size != own else _ANY for size, own in zip(shape, value.shape, strict=True)
        ]
        if not self._enabled or all(size == _ANY for size in wanted):
            return value
        self._checks.append((offset, subject))
        check, found = str(len(self._checks) - 1), [size for size in value.shape if size]
        # stanli refuses a density's integers if they come from a function that can print.
        is_integers = value.type.element == "int" and not value.has_effects
        if is_integers and len(found) < len(wanted):
            found = list(sizes_of(value.text, value.type))
        if self._statements is not None and len(found) == len(wanted):
            self._statements.append(_check(check, found, wanted))
            return value
        if is_integers:
            return value
        kind, names = value.type, [f"n{axis}" for axis in range(value.type.axes)]
        body = f"{_check('check', sizes_of('x', kind), names)} return x;"
        checker = self._library.define(kind, f"{kind} x, int check, int {', int '.join(names)}", body)
        return value._replace(text=f"{checker}({value.text}, {check}, {', '.join(wanted)})")

    def match_arguments(
        self, name: str, arguments: list[Value], offset: int, *, density: bool
    ) -> list[Value]:
        """The arguments of a built-in function, checked against each other."""
        letters = _AXES.get(distribution_of(name))
        if not letters and (density or name.endswith("_rng")) and not _MULTIVARIATE.search(name):
            letters = ("n",) * len(arguments) if not name.startswith("ordered") else None
        # The kernels of two sets of points take more arguments, and are supplied with their own checks.
        if not letters or len(arguments) > len(letters):
            return arguments
        subjects = [f"argument {place + 1} of `{name}`" for place in range(len(arguments))]
        return self.match(arguments, letters, offset, subjects)

    def match(
        self, values: Sequence[Value], letters: Sequence[str], offset: int, subjects: Sequence[str]
    ) -> list[Value]:
        labels = [own[len(own) - len(value.shape) :] for value, own in zip(values, letters, strict=False)]
        axes = [(place, axis, letter) for place, own in enumerate(labels) for axis, letter in enumerate(own)]
        sizes: dict[str, str] = {}
        for place, axis, letter in axes:
            if size := values[place].shape[axis]:
                sizes.setdefault(letter, size)
        shapes: list[list[str | None]] = [[sizes.get(letter) for letter in own] for own in labels]
        # Where no size is free, one value is computed a second time for its size.
        for place, axis, letter in axes:
            if letter not in sizes and not values[place].has_effects:
                sizes[letter] = sizes_of(values[place].text, values[place].type)[axis]
                for other, its_axis, _ in (a for a in axes if a[2] == letter and a[:2] != (place, axis)):
                    shapes[other][its_axis] = sizes[letter]
        return [
            self.require(value, tuple(shape), offset, subject)
            for value, shape, subject in zip(values, shapes, subjects, strict=True)
        ]


def _check(check: str, found: Sequence[str], wanted: Sequence[str]) -> str:
    """Stan lets anything be assigned to an empty variable, so a wanted size of 0 passes."""
    axes = [axis for axis, size in enumerate(wanted) if size != _ANY]
    # As variables, because stanli takes a condition on `rows` of an expression to depend on its parameters.
    variables = {f"{PREFIX}found{axis}": size for axis, size in enumerate(found)}
    variables |= {f"{PREFIX}wanted{axis}": size for axis, size in enumerate(wanted)}
    declarations = " ".join(f"int {name} = {size};" for name, size in variables.items())
    has, needs = list(variables)[: len(found)], list(variables)[len(found) :]
    filled = " && ".join(f"{needs[axis]} != 0" for axis in axes)
    differs = " || ".join(f"({needs[axis]} > 0 && {has[axis]} != {needs[axis]})" for axis in axes)
    lists = ', "] [", '.join(', ",", '.join(names) for names in (has, needs))
    message = f'"{SIGNAL}size ", {check}, " [", {lists}, "]"'
    # A rejection alone would only wall off part of the posterior. The signal fails the job.
    return f"{{ {declarations} if ({filled} && ({differs})) {{ print({message}); reject({message}); }} }}"
