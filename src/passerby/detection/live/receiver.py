"""Keeps a source connected, on a thread of its own so that scoring never makes it miss audio."""

import queue
import threading
import time
import zlib
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass

from passerby.arrays import Floats
from passerby.detection.live.capture import Block, SourceError
from passerby.detection.live.source import Source

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 10.0
_MOST_WAITING_BLOCKS = 2_000
_POLL_S = 0.2
_LONGEST_PROBE_S = 5


@dataclass(frozen=True)
class Arrival:
    sample_rate_hz: int
    samples: Floats
    arrived_s: float
    opened_s: float
    """When its connection was opened. Both are by the system's clock, since 1970."""

    @property
    def began_s(self) -> float:
        """When a connection's first audio was heard, which is before FFmpeg has finished probing it."""
        latest_s = self.arrived_s - len(self.samples) / self.sample_rate_hz
        return self.opened_s if 0 < latest_s - self.opened_s < _LONGEST_PROBE_S else latest_s


@dataclass(frozen=True)
class Break:
    """The end of a connection, or a failed attempt at one. No cause means that the audio has simply ended."""

    cause: str | None


class Receiver:
    def __init__(self, source: Source, stop: threading.Event) -> None:
        self._source, self._stop = source, stop
        self._closed = threading.Event()
        self._queue: queue.Queue[Arrival | Break | Exception | None] = queue.Queue(_MOST_WAITING_BLOCKS)

    def happenings(self) -> Generator[Arrival | Break, None, None]:
        """Everything that happens to the source, until it ends for good or `stop` is set."""
        thread = threading.Thread(target=self._run, daemon=True)  # It may be stuck in a read when we leave.
        thread.start()
        try:
            while not self._stop.is_set():
                with suppress(queue.Empty):
                    if (item := self._queue.get(timeout=_POLL_S)) is None:
                        return
                    if isinstance(item, Exception):
                        raise item
                    yield item
        finally:
            self._closed.set()
            thread.join(_POLL_S * 2)

    def _run(self) -> None:
        try:
            self._keep_connected()
        except Exception as error:
            self._put(error)
        self._put(None)

    def _put(self, item: Arrival | Break | Exception | None) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_POLL_S)

    def _keep_connected(self) -> None:
        wait_s, finished_file = _FIRST_RETRY_S, None
        while not self._closed.is_set():
            file, opened_s = None, time.time()
            try:
                with closing(self._source.blocks()) as blocks:
                    for block in blocks:
                        file = file or _file_begun_by(block)
                        # A plain file starts again on each connection, which is not new audio.
                        if self._closed.is_set() or (file and file == finished_file):
                            return
                        self._put(Arrival(block.sample_rate_hz, block.samples, time.time(), opened_s))
                        wait_s = _FIRST_RETRY_S
                finished_file = file
                cause = "the stream closed" if self._source.reconnects and not file else None
            except SourceError as error:
                cause = str(error)
            self._put(Break(cause))
            if not self._source.reconnects:
                return
            self._closed.wait(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_RETRY_S)


def _file_begun_by(block: Block) -> tuple[int, int] | None:
    """What tells one file from another, or None for a stream of no declared length."""
    return (block.file_bytes, zlib.crc32(block.samples.tobytes())) if block.file_bytes else None
