"""Finds the variables and elements that a request names."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mixwell.errors import InputError, refusal
from mixwell.schema.variables import Variable, spans
from mixwell.storage.draws import Group, Layout

_WHY_ABSENT = {
    "proposals": "This job kept no proposals. Submit it with sampler.keep_proposals and a random walk.",
    "bagged": "This job has no bagged draws. Submit it with the bagging option.",
}


@dataclass(frozen=True)
class Chosen:
    """A variable, or one element of it as a scalar, and its columns in a row of draws."""

    variable: Variable
    columns: range


def unknown(what: str, name: str, known: Iterable[str], pointer: str) -> InputError:
    """A refusal that suggests the nearest known name, or else lists a few."""
    names = list(known)
    close = difflib.get_close_matches(name[:200], names[:2000], n=1)
    listed = ", ".join(names[:8]) + (", …" if len(names) > 8 else "")
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {listed or 'none'}."
    return refusal(f"There is no {what} {name[:200]!r}. {hint}", pointer)


def stored_group(layout: Layout, name: str) -> Group:
    if name in layout.groups:
        return layout.groups[name]
    raise (
        refusal(_WHY_ABSENT[name]) if name in _WHY_ABSENT else unknown("group", name, layout.groups, "/group")
    )


def choose(variables: Sequence[Variable], names: Sequence[str] | None) -> list[Chosen]:
    """What `names` name, in their order; without names, all that is not hidden."""
    places = spans(variables)
    whole = {v.name: Chosen(v, range(places[v.name].start, places[v.name].stop)) for v in variables}
    if not names:
        return [chosen for chosen in whole.values() if not chosen.variable.hidden]
    elements: dict[str, tuple[Variable, int]] = {}
    if not whole.keys() >= set(names):
        elements = {
            name: (chosen.variable, column)
            for chosen in whole.values()
            for name, column in zip(chosen.variable.element_names(), chosen.columns, strict=True)
        }

    def find(name: str) -> Chosen:
        if name in whole:
            return whole[name]
        if name not in elements:
            known = [n for n in (elements if "[" in name else whole) if not n.startswith(".")]
            raise unknown("variable", name, known, "/variables")
        variable, column = elements[name]
        return Chosen(variable.model_copy(update={"name": name, "axes": ()}), range(column, column + 1))

    return [find(name) for name in dict.fromkeys(names)]


def choose_proposals(variables: Sequence[Variable], names: Sequence[str] | None) -> list[Chosen]:
    """As `choose`, but a parameter's name stands for its current and proposed values, with the verdicts."""
    if not names:
        return [c for c in choose(variables, None) if not c.variable.name.partition(".")[2].startswith(".")]
    verdicts = ["accepted", "proposal_lp"]
    wanted = []
    for name in names:
        stored = name in verdicts or name.startswith(("current.", "proposal."))
        wanted += [name] if stored else [f"current.{name}", f"proposal.{name}"]
    return choose(variables, wanted + verdicts)
