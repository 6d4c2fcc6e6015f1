"""How well `sync` finds a whistle or a clap under real traffic: python benchmarks/sync_accuracy.py"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from passerby.annotation.alignment import align
from passerby.annotation.track import Track
from passerby.datasets.bank import SoundBank
from passerby.simulation import acoustics

RATE_HZ = 16_000
FILE_RATES_HZ = (16_000, 22_050, 32_000, 44_100, 48_000)
ROAD_LABELS = ("car", "bus", "tram", "engine", "engine_idling")


def whistle(rng: np.random.Generator) -> np.ndarray:
    """A steady, trilled or gliding whistle of 0.3 to 1.5 s."""
    time_s = np.arange(int(rng.uniform(0.3, 1.5) * RATE_HZ)) / RATE_HZ
    trill = np.sin(2 * np.pi * rng.uniform(20, 45) * time_s) * (rng.random() < 0.5)
    glide_hz = rng.uniform(-600, 600) * time_s / time_s[-1] * (rng.random() < 0.5)
    pitch_hz = rng.uniform(2000, 3400) + rng.uniform(30, 120) * trill + glide_hz
    edges = np.minimum(np.minimum(time_s, time_s[::-1]) / rng.uniform(0.005, 0.06), 1)
    return np.sin(2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ) * edges * (1 + 0.3 * trill)


def clap(rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(800) * np.exp(-np.arange(800) / rng.uniform(60, 160))


def traffic(bank: SoundBank, duration_s: float, rng: np.random.Generator) -> np.ndarray:
    """Clips one after another, each within 3 dB of the whole, which has an RMS of 1."""
    clips, length = [], int(duration_s * RATE_HZ)
    while sum(map(len, clips)) < length:
        clip = bank.draw(rng).samples()
        clips.append(clip / clip.std() * acoustics.amplitude(rng.uniform(-3, 3)))
    street = np.concatenate(clips)[:length]
    return street / street.std()


def record(
    path: Path, street: np.ndarray, mark: np.ndarray | None, at_s: float, rng: np.random.Generator
) -> Track:
    """Add the mark with its own echoes, and save at a random sample rate."""
    if mark is not None:
        echoes = acoustics.impulse_response(rng.uniform(0.3, 1.2), rng.uniform(3, 12), rng)
        heard, first = acoustics.convolve(mark.astype(np.float32), echoes), round(at_s * RATE_HZ)
        street[first : first + len(heard)] += (
            heard / heard[: len(mark)].std() * acoustics.amplitude(ARGUMENTS.snr)
        )
    rate_hz = int(rng.choice(FILE_RATES_HZ))
    soundfile.write(path, soxr.resample(street * 0.02, RATE_HZ, rate_hz, "MQ"), rate_hz)
    return Track.from_path(path)


def trial(folder: Path, banks: list[SoundBank], make_mark, rng: np.random.Generator) -> float | None:
    """The error of the offset, or None if no offset was given."""
    mark, offset_s, at_s = make_mark and make_mark(rng), rng.uniform(0, ARGUMENTS.offset), rng.uniform(2, 40)
    early = record(folder / "a.wav", traffic(banks[0], offset_s + 60, rng), mark, offset_s + at_s, rng)
    late = record(folder / "b.wav", traffic(banks[1], 60, rng), mark, at_s, rng)
    found_s = align(early, late).offset_s
    return None if found_s is None else abs(found_s - offset_s)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--split", default="valid")
parser.add_argument("--trials", type=int, default=20)
parser.add_argument(
    "--snr", type=float, default=0, help="of the mark while it sounds, over the traffic, in dB"
)
parser.add_argument("--offset", type=float, default=600, help="the largest offset, in seconds")
ARGUMENTS = parser.parse_args()

road = (
    SoundBank.from_folder().select(ARGUMENTS.split, "vehicle").where(lambda clip: clip.label in ROAD_LABELS)
)
halves = [SoundBank(road.clips[0::2]), SoundBank(road.clips[1::2])]  # the two recorders share no traffic
print(
    "| Mark | Pairs | Within 20 ms | Wrong | No clear mark | Median error | Largest error |\n|---|---|---|---|---|---|---|"
)
with tempfile.TemporaryDirectory() as scratch:
    for name, make in {"Whistle": whistle, "Clap": clap, "None": None}.items():
        errors = [
            trial(Path(scratch), halves, make, np.random.default_rng(n)) for n in range(ARGUMENTS.trials)
        ]
        given_ms = np.array([1000 * error for error in errors if error is not None])
        spread = (
            f"{np.median(given_ms):.1f} ms | {given_ms.max():.1f} ms" if make and len(given_ms) else " | "
        )
        right = int((given_ms <= 20).sum())
        print(
            f"| {name} | {len(errors)} | {right} | {len(given_ms) - right} | {errors.count(None)} | {spread} |"
        )
