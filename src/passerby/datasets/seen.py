"""A compact record of the seconds that a model learned from, which still fits after the dataset moves."""

import base64
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from passerby.arrays import Bools
from passerby.datasets.recording import Dataset, Recording
from passerby.datasets.splits import Split, SplitKind
from passerby.errors import PasserbyError

_SAMPLED_BYTES = 1 << 16


class SeenRecording(BaseModel, frozen=True):
    """One recording, known by its content and not by its path."""

    name: str
    audio: str
    """A digest of the first audio file."""
    labels: str
    """A digest of the name, the start and the labels, which finds a copy in another audio format."""
    suffix: str
    seconds: str
    """One bit for each second, deflated, in Base64."""


class Seen(BaseModel, frozen=True):
    """What a model was trained or validated on. `model_dump()` is what `ModelInfo.trained_on` holds."""

    split: SplitKind | None = None
    simulated: bool = False
    recordings: tuple[SeenRecording, ...] = ()

    @classmethod
    def from_split(cls, dataset: Dataset, split: Split) -> "Seen":
        """The training and validation parts of `split`."""
        return cls.from_masks(dataset, split.masks("train", "valid"), split.kind)

    @classmethod
    def from_masks(cls, dataset: Dataset, masks: Sequence[Bools], split: SplitKind | None = None) -> "Seen":
        """The seconds in `masks`, one for each recording."""
        recordings = tuple(
            SeenRecording(
                name=recording.name,
                audio=_audio_digest(recording),
                labels=_label_digest(recording),
                suffix=_suffix(recording),
                seconds=base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode(),
            )
            for recording, mask in zip(dataset.recordings, masks, strict=True)
            if mask.any()
        )
        return cls(split=split, simulated=dataset.simulated, recordings=recordings)

    @classmethod
    def from_metadata(cls, trained_on: Any) -> "Seen":
        """Read `ModelInfo.trained_on`, which is empty for a model that saw no labelled dataset."""
        try:
            return cls.model_validate(trained_on or {})
        except ValidationError as error:
            raise _damaged() from error

    def __or__(self, later: "Seen") -> "Seen":
        """What a model has seen after more training."""
        return Seen(
            split=later.split or self.split,
            simulated=self.simulated or later.simulated,
            recordings=self.recordings + later.recordings,
        )

    def masks(self, dataset: Dataset) -> list[Bools]:
        """For each recording of `dataset`, the seconds that the model has seen."""
        by_digest = defaultdict(list)
        for seen in self.recordings:
            by_digest[seen.audio].append(seen)
            by_digest[seen.labels].append(seen)
        masks = [np.zeros(recording.second_count, bool) for recording in dataset.recordings]
        for recording, mask in zip(dataset.recordings, masks, strict=True):
            if self.recordings and recording.stream.files:
                copies = [s for s in by_digest[_label_digest(recording)] if s.suffix != _suffix(recording)]
                for seen in by_digest[_audio_digest(recording)] + copies:
                    mask |= _unpack(seen.seconds, len(mask))
        return masks


def _unpack(seconds: str, second_count: int) -> Bools:
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(seconds), second_count // 8 + 1)
    except (ValueError, zlib.error) as error:
        raise _damaged() from error
    return np.unpackbits(np.frombuffer(packed + b"\0", np.uint8), count=second_count).astype(bool)


def _damaged() -> PasserbyError:
    return PasserbyError("The model's record of its training data is damaged: copy the model file again.")


def _suffix(recording: Recording) -> str:
    return recording.stream.files[0].path.suffix.lower() if recording.stream.files else ""


def _audio_digest(recording: Recording) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for file in recording.stream.files[:1]:
        size = file.path.stat().st_size
        with file.path.open("rb") as audio:
            for position in (0, size // 3, 2 * size // 3):
                audio.seek(position)
                digest.update(audio.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def _label_digest(recording: Recording) -> str:
    digest = hashlib.blake2b(f"{recording.name} {recording.start}".encode(), digest_size=12)
    digest.update(np.trim_zeros(recording.labels.people[max(recording.labels.people)], "b").tobytes())
    return digest.hexdigest()
