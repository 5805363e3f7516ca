"""Tells from a program's text whether its `log_lik` holds densities, probabilities or censored rows."""

from collections.abc import Iterator

from mixwell.frontends.stan.language.source import Source, Token
from mixwell.model.scoring import DENSITY, LEFT_CENSORED, PROBABILITY, RIGHT_CENSORED, Scoring

_KINDS = {"lpdf": DENSITY, "lpmf": PROBABILITY, "lcdf": LEFT_CENSORED, "lccdf": RIGHT_CENSORED}


def scoring_of(source: Source, name: str, rows: int) -> Scoring:
    """Known only if each assignment to `name` calls Stan's own log densities, for one outcome."""
    functions = source.blocks["functions"].body if "functions" in source.blocks else []
    own = {token.text for token in functions if token.depth == 1}
    kinds, outcomes = set[str](), set[str]()
    for operator, value in _assignments(source.tokens, name):
        if operator == "-":  # What is subtracted normalises a truncated distribution.
            continue
        calls = list(_added_calls(value))
        found = [_KINDS[call.rpartition("_")[2]] for call, _ in calls]
        # Two cdfs may bound an interval, and a mass beside a density may be a second outcome or a mixture.
        is_unclear = (
            {DENSITY, PROBABILITY} <= set(found)
            or found.count(LEFT_CENSORED) > 1
            or found.count(RIGHT_CENSORED) > 1
        )
        if operator != "=" or not calls or is_unclear or any(call in own for call, _ in calls):
            return Scoring([])
        kinds.update(found)
        outcomes.update(variate for _, variate in calls)
    if len(kinds) != 1:
        return Scoring(sorted(kinds))
    if len(outcomes) > 1:
        return Scoring([])
    return Scoring(list(kinds), list(kinds) * rows)


def _assignments(tokens: list[Token], name: str) -> Iterator[tuple[str, list[Token]]]:
    """The first character of each one's operator, and its right side."""
    for start, token in enumerate(tokens):
        if token.text != name:
            continue
        stop = next((i for i in range(start, len(tokens)) if tokens[i].text == ";"), len(tokens))
        rest = tokens[start + 1 : stop]
        while rest and (rest[0].text in "[]" or rest[0].depth > token.depth):  # Indices.
            rest = rest[1:]
        if rest and rest[0].text in ("=", "+=", "-=", "*=", "/=", ".*=", "./="):
            yield rest[0].text[0], rest


def _added_calls(value: list[Token]) -> Iterator[tuple[str, str]]:
    """Each log density or cdf in an expression, with its variate, unless its term is subtracted."""
    is_subtracted = False
    for token, variate in zip(value, value[2:], strict=False):
        if token.depth == value[0].depth and token.text in "+-?:":
            is_subtracted = token.text == "-"
        stem, _, suffix = token.text.rpartition("_")
        if stem and suffix in _KINDS and not is_subtracted:
            yield token.text, variate.text
