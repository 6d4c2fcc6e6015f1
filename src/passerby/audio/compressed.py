"""Compressed and damaged audio, through FFmpeg. Timestamps place each frame, so damage shifts nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard

from passerby.arrays import Floats
from passerby.audio.pcm import as_floats

# No playlist or other format that could make FFmpeg open a second file or a connection.
SAFE_OPTIONS = {
    "format_whitelist": "wav,w64,flac,aiff,caf,wv,mp3,aac,ogg,asf,mov,matroska,"
    "avi,mpegts,amr,au,flv,mpeg,h264,hevc",
    "protocol_whitelist": "file",
}
_RUN_IN_S = 1  # a decoder needs some packets before its output is exact
_JITTER_S = 0.05  # timestamps that miss by less are rounded ones, not gaps
_BLOCK_SAMPLES = 1 << 19


class UndecodableError(Exception):
    """FFmpeg finds no sound in the file."""


@dataclass(frozen=True)
class Description:
    """What a compressed file holds. `frame_count` comes from its packets, not from its header."""

    sample_rate_hz: int
    channels: int
    frame_count: int
    tags: dict[str, str]
    skips_bytes: bool
    """Part of a file without timestamps is not audio, so an unknown stretch of time is missing."""


def describe(path: Path) -> Description:
    """Scan a file's packets, and decode its last second to find exactly where it ends."""
    with _open(path) as (container, stream):
        tags = {name.lower(): text for name, text in (container.metadata | stream.metadata).items()}
        sample_rate_hz, channels = stream.codec_context.sample_rate, stream.codec_context.channels
        last_pts, skips_bytes, untimed = 0, False, container.format.name == "mp3"
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                last_pts = max(last_pts, packet.pts or 0)
                skips_bytes = skips_bytes or (untimed and packet.size > 2881)  # the largest MP3 frame
        last_frame = _position(last_pts, stream)
    ends = (position + len(block) for position, block in placed_blocks(path, last_frame - sample_rate_hz))
    frame_count = max(ends, default=0) or max(
        (at + len(block) for at, block in placed_blocks(path, 0)), default=0
    )
    if not frame_count:
        raise UndecodableError("none of it can be decoded")
    return Description(sample_rate_hz, channels, frame_count, tags, skips_bytes)


def placed_blocks(path: Path, first_frame: int) -> Iterator[tuple[int, Floats]]:
    """Yield positions and `[frames, channels]` blocks from `first_frame` or earlier. Damage leaves gaps."""
    with _open(path) as (container, stream):
        sample_rate_hz, channels = stream.codec_context.sample_rate, stream.codec_context.channels
        # FLAC's timestamps are exact, and its frames can be shorter than the tolerance.
        jitter = 0 if container.format.name == "flac" else _JITTER_S * sample_rate_hz
        queue, start, end = av.AudioFifo(), 0, None
        for frame in _frames(container, stream, first_frame / sample_rate_hz - _RUN_IN_S):
            if frame.sample_rate != sample_rate_hz or frame.layout.nb_channels != channels:
                continue
            position = end or 0 if frame.pts is None else _position(frame.pts, stream)
            if end is not None and abs(position - end) <= jitter:
                position = end
            if position != end or queue.samples * channels >= _BLOCK_SAMPLES:
                if queued := queue.read():
                    yield start, samples_of(queued)
                queue, start = av.AudioFifo(), position
            frame.pts = None
            queue.write(frame)
            end = position + frame.samples
        if queued := queue.read():
            yield start, samples_of(queued)


@contextmanager
def _open(path: Path) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    try:
        container = av.open(f"file:{path}", container_options=SAFE_OPTIONS)
    except (FileNotFoundError, PermissionError):
        raise
    except av.FFmpegError as error:
        raise UndecodableError("it is not audio in a known format, or its header is damaged") from error
    with container:
        streams = [
            stream
            for stream in container.streams.audio
            if stream.codec_context and stream.codec_context.sample_rate
        ]
        if not streams:
            raise UndecodableError("it has no sound that can be decoded")
        for other in container.streams:
            other.discard = Discard.default if other is streams[0] else Discard.all
        streams[0].codec_context.thread_count = 1
        if container.format.name == "flac":
            streams[0].codec_context.options = {"err_detect": "crccheck+explode"}
        yield container, streams[0]


def _frames(container: InputContainer, stream: av.AudioStream, from_s: float) -> Iterator[av.AudioFrame]:
    assert stream.time_base is not None
    from_pts = (stream.start_time or 0) + int(from_s / stream.time_base)
    if from_s > 0:
        try:
            container.seek(from_pts, stream=stream)
        except av.FFmpegError:
            container.seek(stream.start_time or 0, stream=stream)
    with suppress(av.FFmpegError):  # the container ends in damage
        for packet in container.demux(stream):
            if from_s <= 0 or packet.pts is None or packet.pts + (packet.duration or 0) >= from_pts:
                with suppress(av.FFmpegError):
                    yield from packet.decode()


def _position(pts: int, stream: av.AudioStream) -> int:
    base = stream.time_base
    assert base is not None
    return (
        (pts - (stream.start_time or 0))
        * stream.codec_context.sample_rate
        * base.numerator
        // base.denominator
    )


def samples_of(frame: av.AudioFrame) -> Floats:
    samples = as_floats(frame.to_ndarray())
    return np.ascontiguousarray(samples.T) if frame.format.is_planar else samples.reshape(frame.samples, -1)
