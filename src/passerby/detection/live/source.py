"""A microphone, a network stream or a pipe, read through FFmpeg."""

import re
import sys
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import av

from passerby.arrays import Floats
from passerby.audio.compressed import samples_of
from passerby.errors import PasserbyError

SILENCE_TIMEOUT_S = 10.0
"""A stream that sends nothing for this long has dropped."""
_NETWORK_SCHEMES = ("http", "https", "rtsp", "rtsps")
_MICROPHONE = re.compile(r"(?:mic|microphone|alsa)(?::(.+))?|((?:plug)?hw:.+|default)")
_OPTIONS = {
    # Probing holds audio back, by default for seconds.
    "analyzeduration": "1000000",
    "max_probe_packets": "1",
}
# A live WAV header can't know its length, and most claim 2 GB, which would end the stream within a day.
_ENDLESS_WAV = {"ignore_length": "1"}


class SourceError(Exception):
    """The source can't be opened, or broke off. The text omits its address, which may hold a password."""


class Block(NamedTuple):
    sample_rate_hz: int
    samples: Floats
    """`[frames, channels]`."""
    file_bytes: int | None
    """On a connection's first block, the length that the source declares, if it does."""


@dataclass(frozen=True)
class Source:
    label: str
    """Safe to show and to store: no password, path or query."""
    address: str = field(repr=False)
    format: str | None
    options: dict[str, str]
    reconnects: bool
    remedy: str

    @classmethod
    def from_text(
        cls, text: str, raw_rate_hz: int | None = None, raw_channels: int | None = None
    ) -> "Source":
        """`mic`, `mic:DEVICE`, a URL, a named pipe, or `-`. A rate declares bare 16-bit samples."""
        if found := _MICROPHONE.fullmatch(text):
            return _microphone(found[1] or found[2], raw_rate_hz, raw_channels)
        if raw_channels and not raw_rate_hz:
            raise PasserbyError("--channels describes bare samples, which also need --rate: give both.")
        raw = {"sample_rate": str(raw_rate_hz), "ch_layout": f"{raw_channels or 1}C"} if raw_rate_hz else {}
        form, options = "s16le" if raw else None, _ENDLESS_WAV | raw
        if "://" in text:
            options |= {
                "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp,crypto",
                "rtsp_transport": "tcp",
            }
            options["allowed_media_types"] = "audio"  # A camera then sends no pictures.
            scheme, rest = text.split("://", 1)
            remedy = "check the address, and that the stream is running"
            return cls(_host_of(text), f"{scheme.lower()}://{rest}", form, options, True, remedy)
        remedy = "send WAV, FLAC, MP3 or Ogg, or give --rate for bare 16-bit samples"
        if text == "-":
            return cls("stdin", "pipe:0", form, options | {"protocol_whitelist": "pipe"}, False, remedy)
        if not Path(text).exists():
            raise PasserbyError(
                "There is no such source: give mic, an rtsp:// or http:// address, or - for a pipe."
            )
        return cls(
            Path(text).name, f"file:{text}", form, options | {"protocol_whitelist": "file"}, False, remedy
        )

    def blocks(self) -> Generator[Block, None, None]:
        """Connect, and yield each piece of audio as it arrives."""
        timeout_s = SILENCE_TIMEOUT_S if self.reconnects else None
        try:
            with av.open(
                self.address, format=self.format, container_options=_OPTIONS | self.options, timeout=timeout_s
            ) as container:
                if not container.streams.audio:
                    raise SourceError("it has no sound")
                file_bytes = container.size if container.size > 0 else None
                for packet in container.demux(container.streams.audio[0]):
                    with suppress(av.InvalidDataError):  # One bad packet is no reason to hang up.
                        for frame in packet.decode():
                            if isinstance(frame, av.AudioFrame):
                                yield Block(frame.sample_rate, samples_of(frame), file_bytes)
                                file_bytes = None
        except av.ExitError:
            raise SourceError(f"nothing came for {SILENCE_TIMEOUT_S:g} s") from None
        except av.FFmpegError as error:
            raise SourceError(str(error.strerror).lower()) from None
        except ValueError:
            raise SourceError("this build of PyAV can't open it") from None


def _host_of(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _NETWORK_SCHEMES and parts.hostname:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    raise PasserbyError(
        "That address can't be used: give one that starts with rtsp://, rtsps://, http:// or https://, "
        "with any special character in its password percent-encoded."
    )


def _microphone(device: str | None, rate_hz: int | None, channels: int | None) -> Source:
    options = {
        name: str(value) for name, value in (("sample_rate", rate_hz), ("channels", channels)) if value
    }
    platform = str(sys.platform)
    if platform == "darwin":
        remedy = "allow the terminal to use the microphone, or choose another with mic:1"
        return Source("mic", f":{device or 'default'}", "avfoundation", {}, True, remedy)
    if platform == "win32":
        remedy = 'name it as the sound settings do, like "mic:Microphone (USB Audio)"'
        return Source("mic", f"audio={device or ''}", "dshow", options, True, remedy)
    if channels:
        options["ch_layout"] = f"{channels}C"
    remedy = "choose one from `arecord -l` as mic:plughw:1,0, or pipe `arecord` into `passerby listen -`"
    return Source("mic", device or "default", "alsa", options, True, remedy)
