"""Listening trials from one split of a sound bank: its clips as they are, and people mixed into noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from passerby.arrays import Floats
from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.datasets.bank import Clip, SoundBank
from passerby.evaluation.clips import pad_short
from passerby.simulation.acoustics import amplitude, lay_out_walk

MIXTURE_S = 6

_ROAD_VEHICLES = ("car", "bus", "tram", "engine", "truck", "motor", "traffic")
_MIXTURE_DBFS = -35.0


@dataclass(frozen=True)
class Trial:
    """Some 16 kHz audio that holds people throughout, or not at all."""

    samples: Floats
    people: bool
    role: str
    group: str
    snr_db: float | None = None


def clip_trials(bank: SoundBank) -> Iterator[Trial]:
    """Each clip that is known to hold people, or known not to."""
    for clip in bank:
        if clip.people is not None:
            yield Trial(pad_short(clip.samples()), clip.people, clip.role, clip.group)


def road_traffic(bank: SoundBank) -> SoundBank:
    """The clips of road vehicles' engines and tyres."""
    return bank.select(role="vehicle", people=False).where(
        lambda clip: "horn" not in clip.label and any(word in clip.label for word in _ROAD_VEHICLES)
    )


def mixture_trials(
    people: SoundBank, noises: SoundBank, snrs_db: Sequence[float], count: int, seed: int = 0
) -> Iterator[Trial]:
    """`count` stretches of noise, each alone and then with one person's sound added at every ratio of RMS."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        group = people.groups[index % len(people.groups)]
        noise, person = _fill(noises.draw_group(rng), rng), _fill(group, rng)
        yield Trial(noise, False, group[0].role, group[0].group)
        for snr_db in snrs_db:
            yield Trial(
                noise + person * np.float32(amplitude(snr_db)), True, group[0].role, group[0].group, snr_db
            )


def _fill(group: Sequence[Clip], rng: Generator) -> Floats:
    """`MIXTURE_S` seconds of a group's clips, one after another. Single steps become a walk."""
    length = MIXTURE_S * SAMPLE_RATE_HZ
    if group[0].role == "step":
        sound = lay_out_walk([clip.samples() for clip in group], MIXTURE_S, rng.uniform(0.45, 0.65), rng)
    else:
        pieces: list[Floats] = []
        while sum(map(len, pieces)) < length:
            samples = group[int(rng.integers(len(group)))].samples()
            piece = samples[rng.integers(max(len(samples) - length, 0) + 1) :][:length]
            # Faded ends, so that a join is not a click.
            fade = np.minimum(np.arange(len(piece)), np.arange(len(piece))[::-1]).clip(max=160) / 160
            pieces.append((piece * fade / max(float(piece.std()), 1e-9)).astype(np.float32))
        sound = np.concatenate(pieces)[:length]
    return sound * np.float32(amplitude(_MIXTURE_DBFS) / max(float(sound.std()), 1e-9))
