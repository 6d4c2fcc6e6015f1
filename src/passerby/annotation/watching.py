"""Running the detector over a video: only where the picture changes, and only once."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from passerby.annotation.cache import Look, View, open_cache
from passerby.annotation.change import ChangeWatcher, Rectangle, is_dark
from passerby.annotation.footage import Reel
from passerby.annotation.video import Picture
from passerby.errors import PasserbyError

if TYPE_CHECKING:
    from passerby.annotation.object_detector import ObjectDetector

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_CONFIDENCE = 0.7

_CACHE_VERSION = 1
_CACHED_FROM_SCORE = 0.3
_GPU_BATCH = 8
_MOST_UNSAVED_S = 300


@dataclass(frozen=True)
class Watcher:
    """The detector's settings. PyTorch is loaded only when a picture is not in the cache."""

    detector: str = DEFAULT_DETECTOR
    """A Transformers model's name or folder."""
    confidence: float = DEFAULT_CONFIDENCE
    device: str | None = None
    """`cpu` or `cuda`; by default a GPU where there is one."""
    short_side_px: int | None = None
    every_frame: bool = False
    ignored: Sequence[Rectangle] = ()
    """Parts of the picture whose changes don't count, such as a burnt-in clock."""
    cache_folder: Path | None = None

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise PasserbyError(f"A confidence of {self.confidence:g} is not between 0 and 1: try 0.7.")
        if self.device == "cuda":
            from passerby.annotation.object_detector import choose_device

            choose_device(self.device)

    def watch(self, reel: Reel, on_progress: Callable[[int], None]) -> tuple[list[Look], int]:
        """A look for each second of the reel, and how many pictures the detector saw just now."""
        with open_cache(self.cache_folder, self._key(reel, (self.every_frame, list(self.ignored)))) as cache:
            looks, detected = cache.looks(), 0
            if len(looks) < len(reel.seconds):
                for batch in self._detected(self._sifted(reel, looks)):
                    cache.add(batch)
                    looks += batch
                    detected += sum(look.boxes is not None for look in batch)
                    on_progress(len(looks))
            return looks, detected

    def glance(self, reel: Reel, second: int, picture: Picture) -> bytes:
        """The boxes in one picture, whatever came before it."""
        with open_cache(self.cache_folder, self._key(reel, "single pictures")) as cache:
            boxes = next((look.boxes for look in cache.looks() if look.second == second), None)
            if boxes is None:
                boxes = self._find([picture])[0]
                cache.add([Look(second, View.CLEAR, boxes)])
            return boxes

    @cached_property
    def _model(self) -> "ObjectDetector":
        from passerby.annotation.object_detector import ObjectDetector

        return ObjectDetector(self.detector, self.device, self.short_side_px)

    @property
    def _lowest_score(self) -> float:
        return min(self.confidence, _CACHED_FROM_SCORE)

    def _find(self, pictures: Sequence[Picture]) -> list[bytes]:
        return (
            [boxes.to_bytes() for boxes in self._model.find(pictures, self._lowest_score)] if pictures else []
        )

    def _key(self, reel: Reel, choice_of_frames: object) -> str:
        files = sorted(file for file in Path(self.detector).glob("*") if file.is_file())
        model = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files] or self.detector
        settings = model, self.short_side_px, self._lowest_score, choice_of_frames
        identity = _CACHE_VERSION, reel.video.fingerprint(), round(reel.phase_s, 3), settings
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]

    def _sifted(self, reel: Reel, done: list[Look]) -> Iterator[tuple[Look, Picture | None]]:
        """Each second that is still to do, with its picture if the detector must see it."""
        changes, first = ChangeWatcher(reel.video, self.ignored), len(done)
        last_seen = next((look.second for look in reversed(done) if look.boxes is not None), None)
        if last_seen is not None and (reference := next(reel.frames(last_seen))):
            changes.take_if_changed(changes.cells(reference))
        for second, frame in enumerate(reel.frames(first), first):
            if frame is None:
                yield Look(second, View.UNREADABLE, None), None
            elif is_dark(cells := changes.cells(frame)):
                yield Look(second, View.DARK, None), None
            else:
                is_new = self.every_frame or changes.take_if_changed(cells)
                yield Look(second, View.CLEAR, None), reel.video.picture(frame) if is_new else None

    def _detected(self, sifted: Iterator[tuple[Look, Picture | None]]) -> Iterator[list[Look]]:
        looks: list[Look] = []
        pictures: dict[int, Picture] = {}

        def finished() -> list[Look]:
            found = dict(zip(pictures, self._find(list(pictures.values())), strict=True))
            return [look._replace(boxes=found.get(look.second)) for look in looks]

        for look, picture in sifted:
            looks.append(look)
            if picture is not None:
                pictures[look.second] = picture
            is_full = pictures and len(pictures) >= (_GPU_BATCH if self._model.device == "cuda" else 1)
            if is_full or len(looks) >= _MOST_UNSAVED_S:
                yield finished()
                looks, pictures = [], {}
        yield finished()
