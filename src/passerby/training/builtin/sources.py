"""The clips that training scenes are made of: a bank's `train` split, and synthesised sounds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from passerby.arrays import Floats
from passerby.datasets.bank import Clip, SoundBank
from passerby.parallel import Workers
from passerby.simulation.acoustics import active_level_dba, amplitude
from passerby.simulation.synthesis import ROLES, synthesise

Group = Sequence[Floats]
"""The clips of one uploader, speaker or pair of shoes, each at an active level of 0 dBA."""

# Pools that hold part of a role, by words in the clips' labels. A clip also stays in its role's pool.
_PARTS = {
    "child": ("speech", ("child",)),
    "outburst": ("human_other", ("laugh", "crying", "cough", "sneez")),
    "animal": ("nature", ("dog", "cat", "crow", "rooster", "hen", "sheep", "cow", "pig", "duck", "gull")),
    "appliance": ("domestic", ("vacuum", "washing")),
    "knock": ("domestic", ("knock", "tick", "click", "keyboard")),
}
_SIGNALS = ("siren", "horn", "bell", "whistle")


@dataclass(frozen=True)
class Sources:
    """Groups of clips by pool. A pool is a role, a part of one, or `synthetic_<role>`."""

    pools: dict[str, list[Group]]

    @classmethod
    def from_bank(cls, bank: SoundBank, synthetic_count: int, seed: int, workers: Workers) -> "Sources":
        """Decode the bank's `train` split, and synthesise `synthetic_count` clips of each role."""
        clips = bank.select(split="train").clips
        grouped: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for clip, samples in zip(
            clips, workers.map(lambda clip: levelled(clip.samples()), clips), strict=True
        ):
            for pool in _pools_of(clip):
                # One uploader's steps on different ground, or different instruments, don't belong together.
                grouped[pool][clip.group + clip.label * (clip.role in ("step", "music"))].append(samples)
        pools: dict[str, list[Group]] = {pool: list(groups.values()) for pool, groups in grouped.items()}

        def make(job: tuple[int, int]) -> Group:
            return [levelled(synthesise(ROLES[job[0]], np.random.default_rng([seed, *job])))]

        for index, role in enumerate(ROLES):
            pools[f"synthetic_{role}"] = list(workers.map(make, ((index, n) for n in range(synthetic_count))))
        return cls(pools)

    def group(self, weights: dict[str, float], rng: Generator) -> Group:
        """A group from one of these pools. Pools that the bank lacks are passed over."""
        names = [name for name in weights if self.pools.get(name)]
        chances = np.array([weights[name] for name in names])
        groups = self.pools[names[rng.choice(len(names), p=chances / chances.sum())]]
        return groups[rng.integers(len(groups))]

    def has(self, weights: dict[str, float]) -> bool:
        """Whether any of these pools has clips."""
        return any(self.pools.get(name) for name in weights)


def levelled(samples: Floats) -> Floats:
    """The sound at an active level of 0 dBA."""
    return samples * np.float32(amplitude(-active_level_dba(samples)))


def _pools_of(clip: Clip) -> list[str]:
    if clip.people is None:
        return ["street"]
    label = clip.label.lower()
    if clip.people and clip.role not in ("speech", "crowd", "footsteps", "step"):
        role = "human_other"
    elif clip.role == "vehicle" and any(word in label for word in _SIGNALS):
        role = "signal"
    else:
        role = clip.role
    parts = [
        name for name, (whole, words) in _PARTS.items() if whole == role and any(map(label.count, words))
    ]
    return [role, *parts]
