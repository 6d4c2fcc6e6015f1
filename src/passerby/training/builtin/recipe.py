"""The built-in model from start to finish: sounds, scenes, training and the model file."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import torch
from pydantic import JsonValue

from passerby.datasets.bank import SoundBank
from passerby.parallel import open_workers
from passerby.progress import Progress, silent
from passerby.training.builtin.distillation import Distillation, Schedule
from passerby.training.builtin.finishing import write_built_in
from passerby.training.builtin.lessons import Lessons, Library, fastest_type, taught
from passerby.training.builtin.scenes import Mixer
from passerby.training.builtin.sources import Sources
from passerby.training.export import check_output
from passerby.training.trainer import check_device, fit
from passerby.training.yamnet import Yamnet

_GRADIENT_CLIP = 10.0


def train_built_in(
    path: Path,
    bank: SoundBank,
    teacher_path: Path,
    schedule: Schedule,
    device: str = "cpu",
    progress: Progress = silent,
) -> None:
    """Train from random weights and write the model. A killed run goes on from its last epoch."""
    check_output(path)
    check_device(device)
    run = hashlib.sha256(ascii((schedule, bank.select(split="train"))).encode()).hexdigest()[:12]
    draws = lessons_from(bank, teacher_path, schedule, device, progress)
    student = trained_student(draws, schedule, path.with_name(f".training-{run}"), device, progress)
    write_built_in(path, student.encoder, student.head, bank, card_of(schedule, bank))


def lessons_from(
    bank: SoundBank, teacher_path: Path, schedule: Schedule, device: str, progress: Progress
) -> Iterator[Lessons]:
    """Scenes of the bank's `train` split, as the teacher hears them."""
    teacher = Yamnet.from_tflite(teacher_path).to(device, fastest_type(torch.device(device)))
    teacher.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    with open_workers() as workers:
        sources = Sources.from_bank(bank, schedule.synthetic_clips, schedule.seed, workers)
        mixer = Mixer(sources, schedule.tracks, schedule.seed, device, workers, progress)
    return taught(mixer, teacher, schedule.scenes, schedule.seed)


def trained_student(
    draws: Iterator[Lessons], schedule: Schedule, folder: Path, device: str, progress: Progress
) -> Distillation:
    """The network after training, with its checkpoint kept in `folder`."""
    torch.manual_seed(schedule.seed)
    student = Distillation(schedule, Library(draws, schedule.scenes))
    fit(
        student,
        range(max(schedule.steps // schedule.epochs, 1)),
        epochs=schedule.epochs,
        folder=folder,
        device=device,
        gradient_clip=_GRADIENT_CLIP,
        progress=progress,
    )
    return student


def card_of(schedule: Schedule, bank: SoundBank) -> dict[str, JsonValue]:
    clips = bank.select(split="train")
    return {
        "name": "built-in",
        "predicts": "Whether someone can be heard, for a street where that is so a fifth of the time.",
        "limits": "It has not been measured on ASPED, and can't hear people who make no sound.",
        "recipe": {"teacher": "YAMNet (Google, Apache-2.0)", **asdict(schedule)},
        "data": {"clips": len(clips), "sources": [*sorted({clip.dataset for clip in clips})]},
        "licence": "CC BY-SA 4.0",
    }
