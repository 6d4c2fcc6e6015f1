"""Keeps a source connected, on a thread of its own so that scoring never makes it miss audio."""

import queue
import threading
import time
import zlib
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass

from passerby.arrays import Floats
from passerby.detection.live.source import Block, Source, SourceError

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 10.0
_MOST_WAITING_BLOCKS = 2_000
_POLL_S = 0.2


@dataclass(frozen=True)
class Arrival:
    sample_rate_hz: int
    samples: Floats
    arrived_s: float
    """By the system's clock, since 1970."""


@dataclass(frozen=True)
class Break:
    """The end of a connection, or a failed attempt at one. No cause means that the audio has simply ended."""

    cause: str | None


class Receiver:
    def __init__(self, source: Source, stop: threading.Event) -> None:
        self._source, self._stop = source, stop
        self._closed = threading.Event()
        self._latest_file: tuple[int, int] | None = None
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
        wait_s = _FIRST_RETRY_S
        while not self._closed.is_set():
            cause = "the stream closed" if self._source.reconnects else None
            try:
                with closing(self._source.blocks()) as blocks:
                    for block in blocks:
                        if self._closed.is_set():
                            return
                        if self._is_replay(block):
                            return self._put(Break(None))
                        self._put(Arrival(block.sample_rate_hz, block.samples, time.time()))
                        wait_s = _FIRST_RETRY_S
            except SourceError as error:
                cause = str(error)
            self._put(Break(cause))
            if not self._source.reconnects:
                return
            self._closed.wait(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_RETRY_S)

    def _is_replay(self, block: Block) -> bool:
        """An address that serves a plain file starts it again on each connection, which is not new audio."""
        if block.file_bytes is None:
            return False
        earlier, self._latest_file = (
            self._latest_file,
            (block.file_bytes, zlib.crc32(block.samples.tobytes())),
        )
        return earlier == self._latest_file
