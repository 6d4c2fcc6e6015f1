"""Scenes: tracks mixed as waveforms on the training device, with labels that follow from their levels."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from passerby.audio.frontend import SAMPLE_RATE_HZ, FrontEnd
from passerby.parallel import Workers
from passerby.progress import Progress
from passerby.simulation import acoustics
from passerby.training import yamnet
from passerby.training.builtin.network import FRONT_END
from passerby.training.builtin.sources import Sources
from passerby.training.builtin.tracks import KINDS, TRACK_S, TRACK_SAMPLES, make_track

SCENE_S = TRACK_S - 1
LABELS = ("pedestrian", "vehicle", "weather", "voice", "steps")

_VOICES, _STEPS = ("talk", "calls", "babble", "crowd"), ("walk", "steps")
_KINDS_OF_LABEL = ((*_VOICES, *_STEPS, "noises"), ("traffic",), ("weather",), _VOICES, _STEPS)
_UNKNOWN = ("street", "odd")

_PEOPLE = {"talk": 22, "calls": 20, "babble": 10, "crowd": 5, "noises": 14, "walk": 9, "steps": 20}
_BACKGROUNDS = {"traffic": 55, "weather": 15, "machine": 14, "nature": 16}
_DISTRACTIONS = {"animal": 22, "signal": 18, "music": 22, "clatter": 22, "nature": 8, "machine": 8}
# Each slot of a scene: its kinds, the chance that it is filled, and the range of its level in dB.
_SLOTS: tuple[tuple[dict[str, int], float, tuple[float, float]], ...] = (
    ({"floor": 1}, 1.0, (-32, 0)),
    (_BACKGROUNDS, 0.85, (-4, 4)),
    (_BACKGROUNDS, 0.4, (-18, 3)),
    (_DISTRACTIONS, 0.45, (-15, 18)),
    (_DISTRACTIONS, 0.15, (-15, 12)),
    ({"street": 4, "odd": 1}, 0.25, (0, 20)),
    (_PEOPLE, 0.55, (-15, 12)),
    (_PEOPLE, 0.15, (-16, 6)),
)
_ALONE_SHARE = 0.16  # scenes of one track over a faint floor, as in a quiet courtyard
_EIGHTHS = SAMPLE_RATE_HZ // acoustics.FAST_SAMPLES
_NEW_TRACKS_PER_SCENE = 0.25
_RESPONSE_COUNT = 4096


@dataclass(frozen=True)
class Scenes:
    """A batch, with a leading `[scenes, seconds]` on everything."""

    power_mel: Tensor
    """What the student hears, through a recorder with a response, a bandwidth and a noise of its own."""
    magnitude_mel: Tensor
    """What the teacher hears."""
    audibility_db: Tensor
    """For each of `LABELS`, its loudest 125 ms over everything else, A-weighted."""
    known: Tensor
    """`[scenes]`: false where a track may hold people or vehicles that nobody has labelled."""


class Mixer:
    """Holds many tracks on a device, and draws new scenes from them."""

    def __init__(
        self, sources: Sources, track_count: int, seed: int, device: str, workers: Workers, progress: Progress
    ) -> None:
        total = sum(kind.count for kind in KINDS.values())
        counts = np.array([max(round(track_count * kind.count / total), 1) for kind in KINDS.values()])
        self._counts, self._firsts = counts, np.cumsum(counts) - counts
        self._names = np.repeat(list(KINDS), counts)
        self._present = {name for name, kind in KINDS.items() if sources.has(kind.pools)} | {"floor"}
        self._sources = sources
        self._tracks = torch.empty(len(self._names), TRACK_SAMPLES, dtype=torch.half, device=device)
        self._powers = torch.empty(len(self._names), TRACK_S * _EIGHTHS, device=device)
        jobs = ((index, np.random.default_rng([seed, index])) for index in range(len(self._names)))
        for index, _ in enumerate(workers.map(lambda job: self._make(*job), jobs)):
            progress("Making tracks", index + 1, len(self._names))
        self._bank = self._tensor(FRONT_END.filter_bank())
        self._teacher_bank = self._tensor(yamnet.FRONT_END.filter_bank())
        rng = np.random.default_rng(seed)
        self._responses = self._tensor(np.stack([_recorder_response(rng) for _ in range(_RESPONSE_COUNT)]))

    def draw(self, count: int, rng: Generator) -> Scenes:
        """Mix `count` new scenes, after replacing a few tracks."""
        for index in rng.integers(len(self._names), size=round(count * _NEW_TRACKS_PER_SCENE)).tolist():
            self._make(index, rng)
        kinds, gains = self._plan(count, rng)
        picks = self._firsts[kinds] + rng.integers(self._counts[kinds])
        # A track starts at another eighth of a second each time, so that its seconds are cut anew.
        offsets = rng.integers(_EIGHTHS + 1, size=picks.shape)
        samples = self._powers.new_zeros(count, SCENE_S * SAMPLE_RATE_HZ)
        powers = self._powers.new_zeros(*picks.shape, SCENE_S * _EIGHTHS)
        for scene, slot in np.argwhere(gains).tolist():
            pick, offset, gain = picks[scene, slot], offsets[scene, slot], gains[scene, slot]
            track = self._tracks[pick, offset * acoustics.FAST_SAMPLES :]
            samples[scene].add_(track[: samples.shape[1]].float(), alpha=gain)
            powers[scene, slot] = gain**2 * self._powers[pick, offset:][: powers.shape[2]]
        # One scene in twenty overloads the recorder.
        ceiling = self._tensor(np.where(rng.random((count, 1)) < 0.05, rng.uniform(1.5, 5, (count, 1)), 1e4))
        ceiling = ceiling * samples.std(dim=1, keepdim=True)
        seconds = samples.clamp_(-ceiling, ceiling).view(count, SCENE_S, -1)

        response = self._responses[self._tensor(rng.integers(_RESPONSE_COUNT, size=count), torch.long)]
        power = (power_spectra(seconds, FRONT_END) * response[:, None, None]) @ self._bank
        # The hiss of a 16-bit recorder whose gain is too low.
        hiss = self._tensor(10 ** (rng.uniform(-75, -28, (count, 1, 1, 1)) / 10)) * power.mean(
            (1, 2, 3), True
        )
        seeded = torch.Generator(power.device).manual_seed(int(rng.integers(2**62)))
        widths = self._bank.sum(dim=0)
        flicker = torch.empty_like(power).normal_(generator=seeded).mul_((0.5 + widths / 2).rsqrt()).exp_()
        power.addcmul_(flicker, hiss * widths / widths.mean())

        unknown = np.isin(kinds, [list(KINDS).index(name) for name in _UNKNOWN]) & (gains > 0)
        return Scenes(
            power,
            power_spectra(seconds, yamnet.FRONT_END).sqrt_() @ self._teacher_bank,
            self._audibility_db(powers.view(*picks.shape, SCENE_S, _EIGHTHS), kinds),
            self._tensor(unknown, torch.bool).any(dim=1).logical_not(),
        )

    def _make(self, index: int, rng: Generator) -> None:
        """Put a new track of the same kind in this place, at an active level of 0 dBA."""
        track = make_track(self._names[index], self._sources, rng)
        power = acoustics.a_weighted_power(track)
        active = np.float32(max(power[power >= power.max() / 30].mean(), 1e-12))
        self._tracks[index] = torch.from_numpy(track / np.sqrt(active))
        self._powers[index] = torch.from_numpy(power / active)

    def _plan(self, count: int, rng: Generator) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each slot's kind and amplitude, `[scenes, slots]`. An empty slot has amplitude 0."""
        kinds, gains = np.zeros((count, len(_SLOTS)), np.int64), np.zeros((count, len(_SLOTS)))
        for slot, (weights, chance, range_db) in enumerate(_SLOTS):
            chances = np.array([weights.get(name, 0) * (name in self._present) for name in KINDS])
            if chances.any():
                kinds[:, slot] = rng.choice(len(KINDS), count, p=chances / chances.sum())
                gains[:, slot] = (rng.random(count) < chance) * 10 ** (rng.uniform(*range_db, count) / 20)
        alone = np.flatnonzero(rng.random(count) < _ALONE_SHARE)
        kept = rng.choice([1, 3, 6], len(alone), p=[0.2, 0.35, 0.45])
        gains[alone] = 0
        gains[alone, kept] = 1
        gains[alone, 0] = 10 ** (rng.uniform(-65, -15, len(alone)) / 20)
        return kinds, gains

    def _audibility_db(self, powers: Tensor, kinds: NDArray[np.int64]) -> Tensor:
        """From each slot's A-weighted power, `[scenes, slots, seconds, eighths]`, to audibility."""
        members = np.array([[name in group for group in _KINDS_OF_LABEL] for name in KINDS])
        belongs = self._tensor(members[kinds])
        loudest = torch.einsum("nkse,nkl->nlse", powers, belongs).amax(dim=3)
        # A pause between words or steps is not an absence.
        neighbours = functional.pad(loudest, (1, 1))
        loudest = torch.maximum(loudest, torch.minimum(neighbours[..., 2:], neighbours[..., :-2]))
        loudest = loudest * (loudest > 1e-3 * loudest.amax(dim=2, keepdim=True))  # the last of an echo
        rest = torch.einsum("nks,nkl->nls", powers.mean(dim=3), 1 - belongs)
        return 10 * torch.log10((loudest + 1e-20) / (rest + 1e-12)).transpose(1, 2)

    def _tensor(self, values: NDArray[np.generic], dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(values).to(dtype).to(self._tracks.device, non_blocking=True)


def power_spectra(seconds: Tensor, front_end: FrontEnd) -> Tensor:
    """A front end's spectra before its filters, computed where the scenes are mixed."""
    frames = seconds.unfold(-1, front_end.window_samples, front_end.hop_samples)[..., : front_end.frames, :]
    window = torch.hann_window(front_end.window_samples, device=seconds.device)
    spectra: Tensor = torch.fft.rfft(frames * window, front_end.fft_samples)
    return spectra.real.square().addcmul_(spectra.imag, spectra.imag)


def _recorder_response(rng: Generator) -> NDArray[np.float64]:
    """The power gain of a microphone in its case, at times with a low cut or a narrow bandwidth."""
    hz = np.fft.rfftfreq(FRONT_END.fft_samples, 1 / SAMPLE_RATE_HZ).clip(1)
    gain_db = acoustics.smooth_response_db(hz, rng.uniform(0, 5), rng)
    gain_db += rng.normal(0, 3) * np.exp(-(((hz - rng.uniform(1000, 7000)) / rng.uniform(150, 900)) ** 2))
    lowest_hz = rng.choice([20, rng.uniform(80, 350)], p=[0.8, 0.2])
    highest_hz = rng.choice([9000, 3850, rng.uniform(4000, 7500)], p=[0.82, 0.1, 0.08])
    return np.asarray(10 ** (gain_db / 10) / (1 + (lowest_hz / hz) ** 4) / (1 + (hz / highest_hz) ** 120))
