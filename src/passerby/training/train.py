"""From labelled recordings to a model file."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from scipy.special import expit

from passerby.arrays import Bools
from passerby.datasets.opening import open_dataset
from passerby.datasets.recording import Dataset, Problem
from passerby.datasets.seen import Seen
from passerby.datasets.splits import Split, SplitKind, make_split
from passerby.datasets.statistics import usual_radius_m
from passerby.detection.model_info import Calibration, ModelInfo
from passerby.errors import PasserbyError
from passerby.evaluation.metrics import auc, balanced_accuracy
from passerby.progress import Progress, silent
from passerby.training.cache import EmbeddingCache
from passerby.training.corpus import Corpus, join_datasets
from passerby.training.encoders import load_encoder
from passerby.training.encoders.base import Encoder
from passerby.training.encoders.vggish import PaperVggishEncoder, Vggish
from passerby.training.encoding import Encoding
from passerby.training.export import check_output, write_model
from passerby.training.learner import Notify, Run, fit_recipe, ignore
from passerby.training.recipes.base import HeadRecipe, Validation
from passerby.training.recipes.default import DefaultRecipe, DefaultSettings
from passerby.training.recipes.fine_tuning import ROUNDS, FineTuning, Joined
from passerby.training.recipes.paper import RELEASED, PaperRecipe, PaperSettings
from passerby.training.trainer import check_device

RecipeName = Literal["default", "paper", "released"]
Settings = DefaultSettings | PaperSettings

EPOCHS = 20
TUNING_STEPS = 600

_SETTINGS: dict[str, Settings] = {
    "default": DefaultSettings(),
    "paper": PaperSettings(),
    "released": RELEASED,
}


@dataclass(frozen=True)
class TrainingResult:
    """A trained model, and how it did on the validation seconds at its default radius."""

    model: Path
    validation_losses: tuple[float, ...]
    validation_auc: float
    validation_balanced_accuracy: float
    problems: tuple[Problem, ...]

    @property
    def best_epoch(self) -> int:
        """The epoch that was kept, counted from 1."""
        return int(np.argmin(self.validation_losses)) + 1


def train(
    datasets: Sequence[Dataset | Path],
    output: Path,
    *,
    recipe: RecipeName | Settings = "default",
    encoder: str | None = None,
    weights: Path | None = None,
    split: SplitKind = "random",
    held_out: str | None = None,
    radius_m: int | None = None,
    seed: int = 0,
    epochs: int | None = None,
    fine_tune: bool = False,
    tuning_steps: int = TUNING_STEPS,
    cache: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    processes: int = 1,
    progress: Progress = silent,
    notify: Notify = ignore,
) -> TrainingResult:
    """Train a detector and write it to `output`. The same call after a kill goes on where it stopped.

    `recipe` is a name, or the settings of a variant. `encoder` is the built-in one for the default recipe
    and VGGish for the paper's, unless it is named.
    """
    check_device(device, processes)
    check_output(output)
    settings = _settings(recipe)
    encoder_name = encoder or ("built-in" if isinstance(settings, DefaultSettings) else "vggish")
    network = _load_encoder(encoder_name, weights, settings)
    dataset = _joined(datasets, progress)
    parts = make_split(dataset, split, seed, held_out)
    source = _Source.from_split(dataset, parts, radius_m, settings)
    encoding = Encoding(
        EmbeddingCache() if cache is None else EmbeddingCache(cache), workers, scheduler, device
    )
    run = Run(seed, epochs or EPOCHS, device, processes, progress, notify)

    encoder_file, plan = source.prepare(network, encoding, progress)
    with _run_folder(encoding.cache, plan.corpus, settings, run, fine_tune and tuning_steps) as folder:
        fitted = fit_recipe(plan, run, folder / "frozen")
        if fine_tune:
            notify("Tuning the encoder")
            streams = [each.stream for each in source.dataset.recordings]
            tuning = FineTuning(plan, Joined(network, fitted.network), streams, tuning_steps)
            tuned = fit_recipe(tuning, replace(run, epochs=ROUNDS), folder / "tuning").network.encoder
            assert isinstance(tuned, Encoder)
            tuned.model_file = None
            notify("Training the head on the tuned encoder")
            encoder_file, plan = source.prepare(tuned, encoding, progress)
            fitted = fit_recipe(plan, run, folder / "tuned")

        validation = plan.validate(fitted.network)
        info = ModelInfo(
            front_end=network.front_end,
            embedding_size=network.embedding_size,
            trained_on=Seen.from_split(dataset, parts).model_dump(mode="json"),
            **plan.describe(fitted.network, validation),
        )
        scores = _validation_scores(info, validation, plan.corpus)
        result = TrainingResult(output, fitted.validation_losses, *scores, source.problems(plan.corpus))
        recipe_name = recipe if isinstance(recipe, str) else repr(recipe)
        card = {
            "name": f"{recipe_name} recipe on {'tuned ' * fine_tune}{Path(encoder_name).name}",
            "recipe": recipe_name,
            "encoder": Path(encoder_name).name,
            "fine_tuned": fine_tune,
            "seed": seed,
            "calibrated": bool(info.calibration),
        } | _measured(result, dataset, parts, plan.corpus)
        write_model(output, encoder_file, fitted.network, info.model_copy(update={"card": card}))
    return result


@dataclass(frozen=True)
class _Source:
    """The recordings that have something to learn from, and the radii to learn."""

    dataset: Dataset
    split: Split
    radii_m: tuple[int, ...]
    radius_m: int
    settings: Settings

    @classmethod
    def from_split(
        cls, dataset: Dataset, split: Split, radius_m: int | None, settings: Settings
    ) -> "_Source":
        if not dataset.radii_m:
            raise PasserbyError("These datasets have no radius in common: train on them one at a time.")
        if radius_m is not None and not dataset.has_radii:
            raise PasserbyError("An interval table doesn't say how near people are: leave out --radius.")
        if radius_m is None:
            radius_m = usual_radius_m(dataset)
        kept = [index for index, mask in enumerate(split.masks("train", "valid")) if mask.any()]
        dataset = replace(dataset, recordings=tuple(dataset.recordings[index] for index in kept))
        split = replace(split, codes=tuple(split.codes[index] for index in kept))
        # Checked here as well as on the corpus, since encoding can take hours.
        occupied = [each.labels.occupied(radius_m) for each in dataset.recordings]
        flags = occupied, split.masks("train"), split.masks("valid")
        _check_classes(*(np.concatenate([[], *each]) > 0 for each in flags))
        return cls(dataset, split, dataset.radii_m if dataset.has_radii else (radius_m,), radius_m, settings)

    def prepare(self, encoder: Encoder, encoding: Encoding, progress: Progress) -> tuple[Path, HeadRecipe]:
        """Fill the cache. Gives a model file that holds `encoder`, and the recipe on its embeddings."""
        recordings, has_radii = self.dataset.recordings, self.dataset.has_radii
        path, cached = encoding.run(encoder, [each.stream for each in recordings], progress)
        corpus = Corpus.from_recordings(recordings, cached, self.split, self.radii_m, self.radius_m)
        _check_classes(corpus.occupied, corpus.parts["train"], corpus.parts["valid"])
        if isinstance(self.settings, DefaultSettings):
            return path, DefaultRecipe(corpus, self.settings, has_radii)
        return path, PaperRecipe(corpus, self.settings, has_radii, isinstance(encoder, PaperVggishEncoder))

    def problems(self, corpus: Corpus) -> tuple[Problem, ...]:
        return self.dataset.problems + tuple(
            Problem(
                f"Some audio of {self.dataset.recordings[index].name} is damaged and was left out: "
                "copy it from the recorder again.",
                loses_data=True,
            )
            for index in corpus.damaged
        )


def _settings(recipe: str | Settings) -> Settings:
    if isinstance(recipe, str) and recipe not in _SETTINGS:
        raise PasserbyError(f"There is no recipe called {recipe}: choose one of {', '.join(_SETTINGS)}.")
    return _SETTINGS[recipe] if isinstance(recipe, str) else recipe


def _load_encoder(name: str, weights: Path | None, settings: Settings) -> Encoder:
    if name.lower() != "vggish" or not isinstance(settings, PaperSettings):
        return load_encoder(name, weights)
    network = Vggish.from_weights(weights)
    if settings.overwrite_vggish:
        network.overwrite_linear_layers()
    return PaperVggishEncoder(network).eval()


def _joined(datasets: Sequence[Dataset | Path], progress: Progress) -> Dataset:
    if not datasets:
        raise PasserbyError("There is nothing to train on: give at least one labelled dataset.")
    opened = [
        each if isinstance(each, Dataset) else open_dataset(each, progress=progress) for each in datasets
    ]
    return join_datasets(opened)


def _check_classes(occupied: Bools, training: Bools, validation: Bools) -> None:
    if not training.any() or not validation.any():
        raise PasserbyError(
            "Too little labelled, audible sound is left to both train and validate: add labelled recordings."
        )
    if len(np.unique(occupied[training])) < 2:
        lacking = "without" if occupied[training].any() else "with"
        raise PasserbyError(
            f"No training second is labelled as {lacking} people, so there is nothing to tell apart: "
            "add such seconds, or choose another --radius."
        )


@contextmanager
def _run_folder(
    cache: EmbeddingCache, corpus: Corpus, settings: Settings, run: Run, tuning: int
) -> Iterator[Path]:
    """A folder that only the very same run finds again, which lasts until that run has finished."""
    audio = [stream.path.parts[-2:] for stream in corpus.streams]
    choices = audio, corpus.radii_m, corpus.radius_m, settings, run.seed, run.epochs, run.processes, tuning
    digest = hashlib.sha256(repr(choices).encode())
    for labels in (corpus.people, corpus.vehicle, *corpus.parts.values()):
        digest.update(labels.tobytes())
    folder = cache.folder / "runs" / digest.hexdigest()[:32]
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if any(folder.glob("*/*.ckpt")):
            run.notify("Going on from where this training stopped")
        folder.mkdir(exist_ok=True)
        yield folder
        shutil.rmtree(folder)


def _validation_scores(info: ModelInfo, validation: Validation, corpus: Corpus) -> tuple[float, float]:
    name = info.pedestrian_output()
    fit = info.calibration.get(name) or Calibration()
    probability = expit(fit.scale * validation.logits[:, info.outputs.index(name)] + fit.bias)
    occupied = validation.people[:, corpus.radii_m.index(corpus.radius_m)] > 0
    return auc(occupied, probability), balanced_accuracy(occupied, probability >= info.threshold())


def _measured(result: TrainingResult, dataset: Dataset, split: Split, corpus: Corpus) -> dict[str, Any]:
    """The card's account of the data and of validation."""
    scores = {"auc": result.validation_auc, "balanced_accuracy": result.validation_balanced_accuracy}
    return {
        "simulated": dataset.simulated,
        "split": split.kind,
        "held_out": split.held_out,
        "training_s": int(corpus.parts["train"].sum()),
        "occupied_share": round(float(corpus.occupied[corpus.parts["train"]].mean()), 4),
        "epochs": len(result.validation_losses),
        "best_epoch": result.best_epoch,
        "validation": {name: None if np.isnan(score) else round(score, 4) for name, score in scores.items()},
    }
