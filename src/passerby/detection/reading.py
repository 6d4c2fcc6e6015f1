"""Reads the tables of a results folder back, a block at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from passerby.detection.results import SCHEMAS
from passerby.errors import PasserbyError
from passerby.progress import Progress, silent
from passerby.tables import restored

_BLOCK_BYTES = 16_000_000


def damaged(path: Path) -> PasserbyError:
    return PasserbyError(f"{path} is not as Passerby wrote it: restore it from a copy, or run detect again.")


def result_blocks(
    folder: Path, name: str, columns: Sequence[str] | None = None, progress: Progress = silent
) -> Iterator[pl.DataFrame]:
    """Yield a table's rows in order. A last row that a power cut left unfinished is not among them."""
    path = folder / name
    if not path.is_file():
        raise PasserbyError(f"{folder} has no {name}: give a folder that `detect` or `listen` wrote with -o.")
    schema = {column: SCHEMAS[name][column] for column in columns or SCHEMAS[name]}
    size_bytes = path.stat().st_size
    # Read in blocks because Polars would map the whole file, which counts as gigabytes of memory.
    with path.open("rb") as file:
        header, rest = file.readline(_BLOCK_BYTES), b""
        while block := file.read(_BLOCK_BYTES):
            block = rest + block
            end = _end_of_whole_rows(block)
            rest = block[end:]
            if len(rest) > _BLOCK_BYTES:
                raise damaged(path)
            try:
                rows = pl.read_csv(
                    b"".join([header, memoryview(block)[:end]]),
                    columns=list(schema),
                    schema_overrides=schema,
                    infer_schema=False,
                )
            except pl.exceptions.PolarsError as error:
                raise damaged(path) from error
            if rows.height:
                yield rows.with_columns(restored(pl.col(c)) for c in schema if c in _USERS_TEXT).select(
                    *schema
                )
            progress(f"Reading {name}", file.tell(), size_bytes)


_USERS_TEXT = ("recorder", "file", "problem")


def _end_of_whole_rows(block: bytes) -> int:
    end = block.rfind(b"\n") + 1
    if b'"' in block and block.count(b'"', 0, end) % 2:  # That line break is inside a file's name.
        quotes = block.count(b'"', 0, end)
        while end and quotes % 2:
            earlier = block.rfind(b"\n", 0, end - 1) + 1
            quotes, end = quotes - block.count(b'"', earlier, end), earlier
    return end


def read_result(folder: Path, name: str) -> pl.DataFrame:
    """The whole of `files.csv` or `events.csv`."""
    return pl.concat([pl.DataFrame(schema=SCHEMAS[name]), *result_blocks(folder, name)])
