"""What a program's text tells of its posterior's shape. What is not known to be plain makes it general."""

import itertools

from mixwell.frontends.stan.language.source import Source
from mixwell.model.form import Shape

_SOLVERS = ("ode_", "dae", "integrate_", "algebra_solver", "solve_newton", "solve_powell")
# With only these, the arguments of its distributions are polynomials in the parameters.
_PLAIN_CALLS = {
    *(
        "for",
        "in",
        "rows",
        "cols",
        "size",
        "num_elements",
        "transpose",
        "to_vector",
        "to_row_vector",
        "to_matrix",
    ),
    *("rep_vector", "rep_row_vector", "rep_matrix", "rep_array", "append_row", "append_col", "row", "col"),
    *("head", "tail", "segment", "block", "sum", "mean", "cumulative_sum", "dot_product", "rows_dot_product"),
    *("diag_pre_multiply", "diag_post_multiply", "diag_matrix", "quad_form_diag"),
}
_LOG_PROBABILITIES = ("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_lcdf", "_lccdf")
_ROUGH_TOKENS = {
    "^",
    ".^",
    "./",
    "./=",
    "/=",
    "\\",
    "?",
    "<=",
    ">=",
    "==",
    "!=",
    "von_mises",
    "von_mises_lpdf",
}


def has_solver(source: Source) -> bool:
    return any(token.text.startswith(_SOLVERS) for token in source.tokens)


def shape_of(source: Source) -> Shape:
    """A product of parameters can have twin modes, but in basins that even a short search meets."""
    words = [token.text for block in ("transformed parameters", "model") for token in source.body(block)]
    pairs = list(itertools.pairwise(words))
    calls = [
        word
        for before, word, after in zip(["", *words], words, words[1:], strict=False)
        if after == "(" and word.isidentifier() and before != "~"
    ]
    bounds = sum(word == "<" and after in ("lower", "upper") for word, after in pairs)
    is_plain = (
        not source.body("functions")
        and _ROUGH_TOKENS.isdisjoint(words)
        and words.count("<") == words.count(">") == bounds
        and all(after[0].isdigit() for word, after in pairs if word == "/")
        and all(call in _PLAIN_CALLS or call.endswith(_LOG_PROBABILITIES) for call in calls)
    )
    return Shape.REGRESSION if is_plain else Shape.GENERAL
