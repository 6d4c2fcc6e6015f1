"""One audio file: described without loading it, and read in blocks from any position."""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import soundfile

from passerby.arrays import Floats
from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.audio.pcm import PcmLayout
from passerby.audio.riff import Wave, read_wave
from passerby.audio.seconds import check_layout
from passerby.audio.start_time import Start, find_start, is_triggered
from passerby.errors import PasserbyError

MOST_DAYS = 62

_BLOCK_SAMPLES = 1 << 20
_MOST_BLOCK_S = 32
_COPY_AGAIN = "copy it from the recorder again"


class AudioError(PasserbyError):
    """A file that can't be read. `cause` is the message without the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} can't be used, as {self.cause}."


@dataclass(frozen=True, slots=True)
class AudioFile:
    """A file's layout, true length and start."""

    path: Path
    sample_rate_hz: int
    channels: int
    frame_count: int
    decoder: PcmLayout | Literal["libsndfile", "ffmpeg"]
    start: Start
    problem: str = ""
    """What is wrong with the file, as a clause."""
    lost_frames: int | None = 0
    """How much audio is missing from the file; None where that is unknown."""
    version: tuple[int, int] = (0, 0)
    """Size and time of last change, which tell a cache when the file has changed."""

    @property
    def duration_s(self) -> float:
        return self.frame_count / self.sample_rate_hz

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Describe a file, or raise `AudioError`."""
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode) or not status.st_size:
                raise AudioError(path, f"it is empty: {_COPY_AGAIN}")
            if is_triggered(path.name):
                raise AudioError(
                    path,
                    "it is a triggered AudioMoth file, with its quiet stretches squeezed out: "
                    "expand it with the AudioMoth Configuration App (Process, Expand) and analyse the result",
                )
            file = cls._from_contents(path, status.st_size)
        except OSError as error:
            raise _unreadable(path, error) from error
        if file.duration_s > MOST_DAYS * 86_400:
            raise AudioError(path, f"it claims to last over {MOST_DAYS} days: split it, or {_COPY_AGAIN}")
        return replace(file, version=(status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)))

    def blocks(
        self, first_frame: int = 0, count: int | None = None, on_gap: Callable[[], None] = lambda: None
    ) -> Iterator[Floats]:
        """Yield exactly `count` frames as `[frames, channels]` blocks. Damaged stretches are NaN."""
        position = first_frame
        end = self.frame_count if count is None else first_frame + count
        try:
            for at, block in self._placed_blocks(position, end):
                if at > position:
                    on_gap()
                    yield from self.missing(min(at, end) - position)
                    position = at
                if len(wanted := block[position - at : max(end - at, 0)]):
                    yield wanted
                    position += len(wanted)
                if position >= end:
                    return
        except OSError as error:
            raise _unreadable(self.path, error) from error
        if position < end:
            on_gap()
            yield from self.missing(end - position)

    def missing(self, count: int) -> Iterator[Floats]:
        """Blocks of NaN that stand for `count` frames that can't be read."""
        return (np.full((size, self.channels), np.nan, np.float32) for size in self._block_sizes(count))

    def _block_sizes(self, count: int) -> Iterator[int]:
        block_s = min(max(_BLOCK_SAMPLES // (self.sample_rate_hz * self.channels), 1), _MOST_BLOCK_S)
        size = block_s * self.sample_rate_hz
        return (min(size, count - done) for done in range(0, count, size))

    def _placed_blocks(self, position: int, end: int) -> Iterator[tuple[int, Floats]]:
        sizes = self._block_sizes(end - position)
        if self.decoder != "ffmpeg":
            blocks = (
                self.decoder.blocks(self.path, self.channels, position, sizes)
                if isinstance(self.decoder, PcmLayout)
                else _flac_blocks(self.path, position, sizes)
            )
            for block in blocks:
                yield position, block
                position += len(block)
        if position < end and not isinstance(self.decoder, PcmLayout):
            from passerby.audio import compressed

            try:
                yield from compressed.placed_blocks(self.path, position)
            except compressed.UndecodableError as error:
                raise AudioError(self.path, f"{error}: {_COPY_AGAIN}") from error

    @classmethod
    def _from_contents(cls, path: Path, file_bytes: int) -> Self:
        with path.open("rb") as file:
            magic = file.read(12)
            is_wave = magic[:4] in (b"RIFF", b"RF64", b"BW64") and magic[8:] == b"WAVE"
            wave = read_wave(file, file_bytes) if is_wave else None
        if wave and wave.sample_type:
            return cls._from_wave(path, wave, PcmLayout(wave.data_offset, wave.sample_type))
        if magic.startswith(b"\x93NUMPY"):
            return cls._from_npy(path)
        if magic.startswith(b"fLaC") or path.suffix.lower() == ".flac":
            return cls._from_flac(path)
        return cls._from_packets(path, wave.tags if wave else {})

    @classmethod
    def _from_wave(cls, path: Path, wave: Wave, layout: PcmLayout) -> Self:
        _check_header(path, wave.sample_rate_hz, wave.channels)
        frame_bytes = layout.sample_bytes * wave.channels
        frame_count, declared = wave.data_bytes // frame_bytes, (wave.declared_bytes or 0) // frame_bytes
        if not frame_count:
            raise AudioError(path, f"it has a header but no audio: {_COPY_AGAIN}")
        file = cls(
            path, wave.sample_rate_hz, wave.channels, frame_count, layout, find_start(path.name, wave.tags)
        )
        if declared > frame_count:
            return file._cut_short(declared)
        if frame_count - declared > wave.sample_rate_hz // 10:
            return replace(
                file, problem="its header gives too short a length, so all the audio in it was read"
            )
        return replace(file, frame_count=declared or frame_count)

    @classmethod
    def _from_npy(cls, path: Path) -> Self:
        """The ASPED authors keep copies of their audio as 16 kHz arrays."""
        try:
            array = np.load(path, mmap_mode="r")
        except ValueError as error:
            raise AudioError(path, "it is not a whole NumPy array of numbers: make it again") from error
        if array.dtype.kind not in "if" or array.size != max(array.shape, default=0):
            raise AudioError(
                path, "it is not one channel of samples: save it as a flat float32 array at 16 kHz"
            )
        layout = PcmLayout(array.offset, array.dtype.str)
        return cls(path, SAMPLE_RATE_HZ, 1, array.size, layout, find_start(path.name, {}))

    @classmethod
    def _from_flac(cls, path: Path) -> Self:
        declared = 0
        try:
            with soundfile.SoundFile(path) as flac:
                _check_header(path, flac.samplerate, flac.channels)
                declared = flac.frames
                if flac.format == "FLAC" and flac.seek(declared - 1) == declared - 1:
                    start = find_start(path.name, {"comment": flac.comment, "date": flac.date})
                    return cls(path, flac.samplerate, flac.channels, declared, "libsndfile", start)
        except (soundfile.LibsndfileError, UnicodeError):
            pass  # FFmpeg reads up to the damage, and past it
        file = cls._from_packets(path, {})
        return file._cut_short(declared) if declared > file.frame_count else file

    @classmethod
    def _from_packets(cls, path: Path, tags: dict[str, str]) -> Self:
        from passerby.audio import compressed  # FFmpeg is slow to load, and most cards don't need it

        try:
            found = compressed.describe(path)
        except compressed.UndecodableError as error:
            raise AudioError(path, f"{error}: {_COPY_AGAIN}, or convert it to WAV or FLAC") from error
        _check_header(path, found.sample_rate_hz, found.channels)
        start = find_start(path.name, found.tags | tags)
        file = cls(path, found.sample_rate_hz, found.channels, found.frame_count, "ffmpeg", start)
        if found.skips_bytes:
            problem = f"it is damaged and MP3 keeps no clock, so later times may be early: {_COPY_AGAIN}"
            return replace(file, problem=problem, lost_frames=None)
        return file

    def _cut_short(self, declared_frames: int) -> Self:
        declared_s = declared_frames / self.sample_rate_hz
        if declared_s > MOST_DAYS * 86_400:
            problem = f"its header has no usable length, so it may be cut short after {self.duration_s:.0f} s"
            return replace(self, problem=f"{problem}: check the recorder's power", lost_frames=None)
        problem = f"it is cut short after {self.duration_s:.0f} s of {declared_s:.0f} s: {_COPY_AGAIN}"
        return replace(self, problem=problem, lost_frames=declared_frames - self.frame_count)


def _flac_blocks(path: Path, first_frame: int, sizes: Iterator[int]) -> Iterator[Floats]:
    """Yield blocks until the first damage, if any."""
    try:
        with soundfile.SoundFile(path) as flac:
            if first_frame:
                flac.seek(first_frame)
            for size in sizes:
                block = flac.read(size, "float32", always_2d=True)
                if len(block) < size:
                    return
                yield block
    except (soundfile.LibsndfileError, UnicodeError):
        return


def _check_header(path: Path, sample_rate_hz: int, channels: int) -> None:
    if cause := check_layout(sample_rate_hz, channels):
        raise AudioError(path, f"its header claims {cause}: {_COPY_AGAIN}, or convert it")


def _unreadable(path: Path, error: OSError) -> AudioError:
    reason = (error.strerror or str(error)).lower()
    return AudioError(path, f"it can't be read ({reason}): check that it is still there, then run again")
