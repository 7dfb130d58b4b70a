"""Which tokens a mean ablation averages together: those that stand in the same place in their prompts."""

from __future__ import annotations

from dataclasses import dataclass

from .alignment import through
from .dataset import Dataset, TokenPair


@dataclass(frozen=True)
class MeanPlan:
    """There is a mean for each *slot*, and every pair gives one token to every slot."""

    # By the pair's key: the token that it gives to each slot, and the slot that each of its tokens takes its mean from.
    sources: dict[str, tuple[int, ...]]
    slots: dict[str, tuple[int, ...]]


def is_one_token(dataset: Dataset, position: str) -> bool:
    return all(len(pair.find(position)) == 1 for pair in dataset.pairs)


def plan_means(dataset: Dataset, position: str) -> MeanPlan:
    """One slot for a position of one token. Otherwise a slot for each token of the longest prompt."""
    pairs = dataset.pairs
    if is_one_token(dataset, position):
        return MeanPlan({p.key: p.find(position) for p in pairs}, {p.key: (0,) * len(p.clean) for p in pairs})
    if len({len(pair.clean) for pair in pairs}) == 1:
        by_index = dict.fromkeys((pair.key for pair in pairs), tuple(range(len(pairs[0].clean))))
        return MeanPlan(by_index, by_index)
    names = {tuple(dataset.locate(name)): name for name in dataset.single_positions}.values()

    def lined_up(pair: TokenPair, other: TokenPair) -> tuple[int, ...]:
        """The first tokens correspond, and so do the named ones, in reading order."""
        own, others = (sorted([0, *(one.find(name)[0] for name in names)]) for one in (pair, other))
        return (*through(list(zip(own, others, strict=True)))[:-1], len(other.clean) - 1)

    longest = max(pairs, key=lambda pair: len(pair.clean))
    return MeanPlan({p.key: lined_up(longest, p) for p in pairs}, {p.key: lined_up(p, longest) for p in pairs})
