"""Selects variables, chains and draws from a job's stored draws, and reads them in bounded memory."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.errors import InputError, refusal
from mixwell.model.interface import Model
from mixwell.numerics.arrays import Floats, Ints
from mixwell.schema.variables import Variable, column_names, spans
from mixwell.storage.draws import Draws, Group, Layout

# How many numbers are read at a time. Text takes many times the memory of the doubles.
TEXT_BLOCK_VALUES = 2**16
BINARY_BLOCK_VALUES = 2**21
MAX_PREDICTIVE_DRAWS = 10_000
_MAX_NAMES_LISTED = 8
_WHY_ABSENT = {
    "proposals": "This job kept no proposals. Submit it with sampler.keep_proposals and a random walk.",
    "bagged": "This job has no bagged draws. Submit it with the bagging option.",
}


@dataclass(frozen=True)
class SelectedVariable:
    """A variable, or one element of it as a scalar, and its columns in a row of draws."""

    variable: Variable
    columns: range


def unknown_name(what: str, name: str, known: Iterable[str], pointer: str) -> InputError:
    """A refusal that suggests the nearest known name, or else lists a few."""
    names = list(known)
    close = difflib.get_close_matches(name[:200], names[:2000], n=1)
    listed = ", ".join(names[:_MAX_NAMES_LISTED]) + (", …" if len(names) > _MAX_NAMES_LISTED else "")
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {listed or 'none'}."
    return refusal(f"There is no {what} {name[:200]!r}. {hint}", pointer)


def refuse_prior_only(model: Model, purpose: str) -> None:
    if model.prior_only:
        raise refusal(f"{purpose} needs the posterior, and this job is `prior_only`. Submit it without that.")


def stored_group(layout: Layout, name: str) -> Group:
    if name in layout.groups:
        return layout.groups[name]
    raise (
        refusal(_WHY_ABSENT[name])
        if name in _WHY_ABSENT
        else unknown_name("group", name, layout.groups, "/group")
    )


def select(variables: Sequence[Variable], names: Sequence[str] | None) -> list[SelectedVariable]:
    """The named variables and elements, in that order; by default, every variable that is not hidden."""
    places = spans(variables)
    whole = {v.name: SelectedVariable(v, range(places[v.name].start, places[v.name].stop)) for v in variables}
    if not names:
        return [selected for selected in whole.values() if not selected.variable.hidden]
    elements: dict[str, tuple[Variable, int]] = {}
    if not whole.keys() >= set(names):
        elements = {
            name: (selected.variable, column)
            for selected in whole.values()
            for name, column in zip(selected.variable.element_names(), selected.columns, strict=True)
        }

    def find(name: str) -> SelectedVariable:
        if name in whole:
            return whole[name]
        if name not in elements:
            known = [n for n in (elements if "[" in name else whole) if not n.startswith(".")]
            raise unknown_name("variable", name, known, "/variables")
        variable, column = elements[name]
        return SelectedVariable(
            variable.model_copy(update={"name": name, "axes": ()}), range(column, column + 1)
        )

    return [find(name) for name in dict.fromkeys(names)]


def among_stored(group: Group, selected: list[SelectedVariable], *, named: bool) -> list[SelectedVariable]:
    """What `keep` dropped is refused if it was asked for by name, and otherwise left out."""
    if not group.dropped:
        return selected
    dropped = set(group.dropped)
    stored = selected if named else [each for each in selected if each.variable.name not in dropped]
    group.places([column for each in stored or selected for column in each.columns[:1]])
    return stored


def select_proposals(variables: Sequence[Variable], names: Sequence[str] | None) -> list[SelectedVariable]:
    """As `select`, but a parameter's name stands for its current and proposed values."""
    if not names:
        return [c for c in select(variables, None) if not c.variable.name.partition(".")[2].startswith(".")]
    always = ["accepted", "proposal_lp"]
    wanted = []
    for name in names:
        stored = name in always or name.startswith(("current.", "proposal."))
        wanted += [name] if stored else [f"current.{name}", f"proposal.{name}"]
    return select(variables, wanted + always)


@dataclass(frozen=True)
class Selection:
    """Some variables of one group, in some chains, with every `thin`th draw."""

    draws: Draws
    group: str
    selected: Sequence[SelectedVariable]
    chains: Sequence[int]
    thin: int

    @classmethod
    def whole(
        cls, draws: Draws, group: str, chains: Sequence[int] | None = None, thin: int = 1
    ) -> "Selection":
        """Every column, hidden ones too.

        A model needs only the parameters, so those are refused if `keep` dropped them, and the rest are NaN.
        """
        stored = draws.layout.groups[group]
        dropped = set(stored.dropped)
        needed = [v.name for v in stored.variables if v.name in dropped and v.kind == "parameter"]
        if needed or (dropped and not stored.stored_width):
            raise stored.refusal(needed or stored.dropped)
        selected = select(stored.variables, [variable.name for variable in stored.variables])
        return cls(draws, group, selected, chains or range(stored.chains), thin)

    @property
    def variables(self) -> list[Variable]:
        return [selected.variable for selected in self.selected]

    @property
    def element_names(self) -> list[str]:
        return column_names(self.variables)

    @property
    def draw_numbers(self) -> range:
        """The number that each selected draw has in the whole chain."""
        return range(0, self.draws.layout.groups[self.group].draws, self.thin)

    def blocks(self, chain: int, values: int) -> Iterator[tuple[slice, Floats]]:
        """Draws × selected columns, about `values` numbers at a time, each with its slice of the draws."""
        columns = np.array([column for selected in self.selected for column in selected.columns], np.int64)
        total, height = len(self.draw_numbers), max(1, values // max(1, len(columns)))
        seen = start = filled = 0
        block = np.empty((min(height, total), len(columns)))
        for stored in self._stored_blocks(chain, columns):
            rows = stored[-seen % self.thin :: self.thin]
            seen += len(stored)
            while len(rows):
                count = min(len(rows), len(block) - filled)
                block[filled : filled + count] = rows[:count]
                rows, filled = rows[count:], filled + count
                if filled == len(block):
                    yield slice(start, start + filled), block
                    start, filled = start + filled, 0
                    block = np.empty((min(height, total - start), len(columns)))
        if start < total:
            raise EOFError(f"chain {chain} of {self.group} ended early, as it does when its job is deleted")

    def _stored_blocks(self, chain: int, columns: Ints) -> Iterator[Floats]:
        is_stored = self.draws.layout.groups[self.group].kept_columns[columns]
        for block in self.draws.blocks(self.group, chain, columns[is_stored]):
            if is_stored.all():
                yield block
            else:
                whole = np.full((len(block), len(columns)), np.nan)
                whole[:, is_stored] = block
                yield whole

    def array(self) -> Floats:
        """Chains × kept draws × selected columns."""
        array = np.empty(
            (len(self.chains), len(self.draw_numbers), sum(len(c.columns) for c in self.selected))
        )
        for index, chain in enumerate(self.chains):
            for place, block in self.blocks(chain, TEXT_BLOCK_VALUES):
                array[index, place] = block
        return array


def thinned_posterior(draws: Draws, most: int) -> Floats:
    """Chains × draws × every column of the posterior, evenly thinned to about `most` draws in all."""
    group = draws.layout.groups["posterior"]
    selection = Selection.whole(draws, "posterior", thin=max(1, -(-group.chains * group.draws // most)))
    return selection.array()


def predictive_draws(draws: Draws, wanted: int | None) -> Floats:
    """The draws behind predictions and effects. They are thinned, but not to fewer than are `wanted`."""
    group = draws.layout.groups["posterior"]
    kept = group.chains * group.draws
    if kept < 2:
        raise refusal(f"Predictions need at least 2 draws, and this job has {kept}.")
    thin = max(1, min(-(-kept // MAX_PREDICTIVE_DRAWS), kept // (wanted or 1)))
    if thin == 1 and not group.dropped:
        return draws.array("posterior")
    return Selection.whole(draws, "posterior", thin=thin).array()
