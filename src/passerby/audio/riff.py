"""The layout and notes of a WAV file, found without trusting the sizes in its header."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_WRAP_BYTES = 1 << 32
_UNKNOWN_SIZES = {0, 0x7FFFFFFF, 0xFFFFFFFF}
_MOST_CHUNKS = 256
_MOST_NOTE_BYTES = 1 << 16
_EXTENSIBLE = 0xFFFE
_SAMPLE_TYPES = {(1, 1): "u1", (1, 2): "<i2", (1, 3): "<i3", (1, 4): "<i4", (3, 4): "<f4", (3, 8): "<f8"}

_Chunk = tuple[bytes, int, int]  # name, offset of the contents, declared size


@dataclass(frozen=True)
class Wave:
    """What a WAV file holds."""

    sample_rate_hz: int
    channels: int
    sample_type: str | None
    """A NumPy type code, `<i3` for 24 bits, or None for a compressed encoding."""
    data_offset: int
    data_bytes: int
    declared_bytes: int | None
    """What the header claims, or None where it was never filled in."""
    tags: dict[str, str]


def read_wave(file: BinaryIO, file_bytes: int) -> Wave | None:
    """Describe a RIFF or RF64 file, or give None if it lacks a format or a data chunk."""
    chunks: dict[bytes, bytes] = {}
    for name, offset, size in _chunks(file, 12, file_bytes):
        if name == b"data":
            break
        _keep(chunks, file, (name, offset, size))
    else:
        return None
    if size == 0xFFFFFFFF and len(chunks.get(b"ds64", b"")) >= 16:
        size = int.from_bytes(chunks[b"ds64"][8:16], "little")
    data_bytes, trailing = _measure_data(file, offset, size, file_bytes)
    for chunk in trailing:
        _keep(chunks, file, chunk)

    layout = chunks.get(b"fmt ", b"")
    if len(layout) < 16:
        return None
    encoding, channels, sample_rate_hz, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", layout)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(layout[24:26], "little")
    padded_24_bit = bits == 24 and frame_bytes == 4 * channels
    sample_type = _SAMPLE_TYPES.get((encoding, 4 if padded_24_bit else -(-bits // 8)))
    declared_bytes = None if size in _UNKNOWN_SIZES else size
    return Wave(sample_rate_hz, channels, sample_type, offset, data_bytes, declared_bytes, _tags(chunks))


def _chunks(file: BinaryIO, position: int, end: int) -> Iterator[_Chunk]:
    for _ in range(_MOST_CHUNKS):
        if position >= end:
            return
        file.seek(position)
        header = file.read(9)
        if header[:1] == b"\0":  # the padding after a chunk of odd size, which some writers leave out
            header, position = header[1:], position + 1
        if len(header) < 8 or not header[:4].replace(b" ", b"a").replace(b"_", b"a").isalnum():
            return
        size = int.from_bytes(header[4:8], "little")
        yield header[:4], position + 8, size
        position += 8 + size


def _measure_data(file: BinaryIO, offset: int, size: int, file_bytes: int) -> tuple[int, list[_Chunk]]:
    """The audio ends where the header says, give or take 4 GiB wraps, only if other chunks follow there."""
    for end in range(offset + size, file_bytes, _WRAP_BYTES):
        trailing = list(_chunks(file, end, file_bytes))
        if trailing:
            name, first_offset, first_size = trailing[0]
            # Four letters can be audio by chance; four letters and a small size that fits can hardly be.
            if first_offset + first_size <= file_bytes and first_size < 1 << 24 and name != b"data":
                return end - offset, trailing
        file.seek(end)
        if file.read(3) in (b"ID3", b"TAG"):
            return end - offset, []
    return file_bytes - offset, []


def _keep(chunks: dict[bytes, bytes], file: BinaryIO, chunk: _Chunk) -> None:
    name, offset, size = chunk
    file.seek(offset)
    if name == b"LIST":
        if file.read(4) == b"INFO":
            for entry in list(_chunks(file, offset + 4, offset + size)):
                if entry[0] != b"LIST":
                    _keep(chunks, file, entry)
    elif name in (b"fmt ", b"ds64", b"bext", b"guan", b"ICMT", b"ICRD"):
        chunks[name] = file.read(min(size, _MOST_NOTE_BYTES))


def _tags(chunks: dict[bytes, bytes]) -> dict[str, str]:
    bext = chunks.get(b"bext", b"")
    fields = {
        "guano": chunks.get(b"guan", b""),
        "comment": chunks.get(b"ICMT") or bext[:256],
        "bext": bext[320:330] + b" " + bext[330:338],
        "date": chunks.get(b"ICRD", b""),
    }
    return {name: value.decode(errors="replace").strip("\0 ") for name, value in fields.items()}
