"""The simulated sites on which recipes are compared: ten minutes of every two hours, through one day."""

from dataclasses import replace
from pathlib import Path

from passerby.datasets.opening import open_dataset
from passerby.datasets.recording import Dataset
from passerby.simulation.sounds import Sounds
from passerby.simulation.writing import DutyCycle, simulate

PRESETS = ("courtyard", "roadside")

_LOCATIONS_BY_SEED = {"train": {0: 10}, "valid": {11: 5}, "test": {1: 2, 2: 2, 3: 2}}
_BURSTS = DutyCycle(600, 7200)


def site(folder: Path, preset: str, split: str, workers: int | None = None) -> Dataset:
    """Locations made from one split of the sound bank. They are simulated once, into `folder`."""
    sounds, datasets = Sounds.from_bank(None, split), []
    for seed, locations in _LOCATIONS_BY_SEED[split].items():
        root = folder / f"{preset}_{split}_{seed}"
        simulate(
            root,
            preset,
            hours=24,
            seed=seed,
            sounds=sounds,
            locations=locations,
            recorders=1,
            duty_cycle=_BURSTS,
            workers=workers,
        )
        dataset = open_dataset(root)
        named = (replace(each, location=f"{each.location}_{seed}") for each in dataset.recordings)
        datasets.append(replace(dataset, recordings=tuple(named)))
    return Dataset.from_datasets(datasets)
