"""The parts of Stan that stanli lacks and `rewrite` does not supply. docs/stan.md lists the same."""

from collections.abc import Iterator, Mapping

from mixwell.errors import InputError
from mixwell.frontends.stan.language.source import Source
from mixwell.frontends.stan.language.syntax import Command, Expression, Function, If, Node, Scope, While

FUNCTIONS = frozenset({
    "generalized_inverse", "qr_Q", "qr_R", "singular_values", "svd_U", "svd_V",
    "hypergeometric_2F1", "hypergeometric_3F2", "hypergeometric_pFq", "inv_inc_beta",
    "wiener_lcdf_unnorm", "wiener_lccdf_unnorm",
    "ordered_unconstrain", "positive_ordered_unconstrain", "simplex_unconstrain", "sum_to_zero_unconstrain",
    "stochastic_column_unconstrain", "stochastic_row_unconstrain", "unit_vector_unconstrain",
})  # fmt: skip
_OF_TUPLES_OR_COMPLEX = frozenset({
    "csr_extract", "eigendecompose", "eigendecompose_sym", "qr", "qr_thin", "svd",
    "complex_schur_decompose", "complex_schur_decompose_t", "complex_schur_decompose_u", "eigenvalues",
    "eigenvectors", "fft", "fft2", "inv_fft", "inv_fft2", "polar", "to_complex", "get_real", "get_imag",
})  # fmt: skip
_LAPLACE = ("laplace_marginal", "laplace_latent", "generate_laplace_options")


def lacks(feature: str) -> str:
    return f"stanli, which runs the program, lacks a feature that it uses: {feature}"


def refuse_unavailable(source: Source, blocks: Mapping[str, Scope]) -> None:
    """A use under a condition is let through, because the data may turn it off."""
    functions = (
        [node for node in blocks["functions"].body if isinstance(node, Function)]
        if "functions" in blocks
        else []
    )
    own = {function.name for function in functions}
    pending: list[Node] = [block for name, block in blocks.items() if name != "functions"]
    while pending:
        for node in _unconditional(pending.pop(0)):
            if isinstance(node, Command) and node.keyword == "jacobian +=":
                raise InputError(
                    source.problem(lacks("`jacobian +=`. Use `target +=` in the model."), node.offset)
                )
            if not isinstance(node, Expression) or node.kind != "call":
                continue
            name = node.text
            if name not in own and (name in FUNCTIONS | _OF_TUPLES_OR_COMPLEX or name.startswith(_LAPLACE)):
                raise InputError(source.problem(lacks(f"the function `{name}`."), node.offset))
            pending += [function for function in functions if function.name == name]
            functions = [function for function in functions if function.name != name]


def _unconditional(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        children = list(node.children())
        chooses = isinstance(node, If | While) or (
            isinstance(node, Expression) and node.text in ("?", "&&", "||")
        )
        pending += reversed(children[:1] if chooses else children)
