"""`keep`: the draws of the other variables are dropped once they have been checked and summarised."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mixwell.errors import pointer, refusal, suggestion
from mixwell.schema.variables import Variable
from mixwell.storage.draws import Draws, Group, Layout, stream_name


class Kept(NamedTuple):
    layout: Layout
    streams: dict[str, Iterator[bytes]]
    """The new content of those that change, which is read from the old as it is asked for."""


def check_keep(variables: Sequence[Variable], keep: Sequence[str] | None) -> None:
    known = {variable.name: variable for variable in variables}
    for index, name in enumerate(keep or ()):
        if name not in known:
            whole = name.partition("[")[0]
            shown = (each.name for each in variables if not each.hidden)
            hint = f" Name all of `{whole}`." if whole in known else suggestion(name, shown)
            raise refusal(f"`keep` names `{name[:200]}`, which is no variable.{hint}", pointer("keep", index))


def dropped_names(variables: Sequence[Variable], keep: Sequence[str] | None) -> set[str]:
    """Hidden variables stay if all the others do, since no one would think of naming them."""
    kept = set(keep or ())
    dropped = [variable for variable in variables if keep is not None and variable.name not in kept]
    return set() if keep and all(each.hidden for each in dropped) else {each.name for each in dropped}


def kept_layout(layout: Layout, keep: Sequence[str] | None) -> Layout:
    dropped = dropped_names(layout.groups["posterior"].variables, keep)

    def is_dropped(group: str, variable: Variable) -> bool:
        if variable.kind == "statistic":
            return keep == []
        return (variable.name.partition(".")[2] if group == "proposals" else variable.name) in dropped

    def kept_group(name: str, group: Group) -> Group:
        return group.model_copy(update={"dropped": [v.name for v in group.variables if is_dropped(name, v)]})

    return Layout(groups={name: kept_group(name, group) for name, group in layout.groups.items()})


def kept(draws: Draws, keep: Sequence[str] | None) -> Kept:
    layout = kept_layout(draws.layout, keep)

    def chunks(name: str, chain: int) -> Iterator[bytes]:
        if len(columns := layout.groups[name].packing.columns):
            yield from (block.astype("<f8").tobytes() for block in draws.blocks(name, chain, columns))

    changed = {name: group for name, group in layout.groups.items() if group.dropped}
    streams = {
        stream_name(name, chain): chunks(name, chain)
        for name, group in changed.items()
        for chain in range(group.chains)
    }
    return Kept(layout, streams)


def kept_in_memory(draws: Draws, keep: Sequence[str] | None) -> Draws:
    layout, changed = kept(draws, keep)
    names = (
        stream_name(name, chain) for name, group in layout.groups.items() for chain in range(group.chains)
    )
    streams = {name: list(changed[name] if name in changed else draws.read(name)) for name in names}
    return Draws(layout, lambda name: streams.get(name, ()))
