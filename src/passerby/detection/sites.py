"""The optional table of where each recorder's files are, how its clock ran and where it stood."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path

from passerby.errors import PasserbyError
from passerby.tables import Table, is_summary, loose, read_table
from passerby.times import find_day_first, parse_duration, parse_moment, parse_zone, unit_in

RECORDER_HEADINGS = (
    "recorder name", "recorder id", "site", "site name", "site id", "device", "device id", "sensor",
    "station", "location",
)  # fmt: skip
_ALIASES = {
    "recorder": (*RECORDER_HEADINGS, "name", "id"),
    "folder": ("folder name", "folder path", "directory", "dir", "path"),
    "start": ("start time", "start date time", "started", "start at", "date time", "time", "timestamp"),
    "date": ("start date",),
    "tz": ("time zone", "zone", "utc offset"),
    "shift": tuple(
        f"{name} {unit}"
        for name in ("shift", "clock shift", "time shift")
        for unit in ("", "s", "sec", "seconds", "min", "minutes", "h", "hours")
    ),
    "latitude": ("lat",),
    "longitude": ("lon", "long", "lng"),
    "coordinates": ("lat lon", "lat long", "lat lng", "gps"),
}
_VALUES = ("start", "shift", "latitude", "longitude")
_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]?\d\d?)?)"
_ANGLE = re.compile(
    rf"([nsew-]?)\+? ?{_NUMBER} ?[°o]?(?: ?{_NUMBER} ?')?(?: ?{_NUMBER} ?(?:\"|''))? ?([nsew]?)"
)


@dataclass(frozen=True)
class Site:
    """One row of the table. `start` is naive unless it was typed with an offset."""

    recorder: str
    folder: Path | None = None
    start: datetime | None = None
    zone: tzinfo | None = None
    shift_s: float | None = None
    latitude: float | None = None
    longitude: float | None = None


def read_sites(path: Path) -> list[Site]:
    """Read a sites table. A recorder may have several rows, one for each of its folders."""
    table = read_table(path, [("recorder", "folder")], _ALIASES)
    table = _without_remarks(table.with_blanks(*_ALIASES.keys() - {"recorder"}))
    if not len(table):
        raise PasserbyError(f"{path} has no rows below its header: add one for each recorder.")
    folders = [text and _folder_of(text, path) for text in table.text("folder")]
    columns = zip(
        table.text("recorder"),
        folders,
        _starts(table),
        table.parsed("tz", parse_zone),
        _shifts_s(table),
        _positions(table),
        strict=True,
    )
    sites: dict[str, Site] = {}
    for index, (name, folder, start, zone, shift_s, position) in enumerate(columns):
        if not (name := name or (folder.name if folder else None)):
            raise table.error(index, "the row names no recorder: type its name, or its folder.")
        name = " ".join(unicodedata.normalize("NFC", name).split())
        site = Site(name, folder or None, start, zone, shift_s, *position)
        if sites.setdefault(str(folder or name), site) != site:
            raise table.error(index, f"'{folder or name}' already has a row: keep one of the two.")
    return list(sites.values())


def site_of(folder: Path, sites: Sequence[Site]) -> Site | None:
    """The site whose folder is `folder`, or else its nearest parent. A row with no folder goes by name."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        for spelling in (str, loose):
            parts = [spelling(part) for part in candidate.parts]
            tails = {
                site: tail
                for site in sites
                if (tail := [spelling(p) for p in (site.folder.parts if site.folder else [site.recorder])])
                and any(tail)
                and parts[-len(tail) :] == tail
            }
            if tails:
                return max(tails, key=lambda site: len(tails[site]))
    return None


def match_recorder(typed: str, known: Sequence[str]) -> str | None:
    """The one recorder that a typed name means. A name that is a path may be typed as its last part."""
    for spelling in (str, loose, lambda name: loose(name.rsplit("/", 1)[-1]), _without_leading_zeros):
        if len(found := [name for name in known if spelling(name) == spelling(typed)]) == 1:
            return found[0]
    return None


def _without_leading_zeros(name: str) -> str:
    """A spreadsheet turns `007` into `7`, or `7.0`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", loose(name.removesuffix(".0")))


def unknown_recorder(typed: str, known: Sequence[str]) -> str:
    choices = ", ".join([*known[:10], *["..."] * (len(known) > 10)])
    return f"the results have no recorder called '{typed}': use one of {choices}."


def _folder_of(text: str, table_path: Path) -> Path:
    """A plain relative folder stays relative, so that it matches wherever the cards were copied."""
    folder = Path(text.replace("\\", "/"))
    if folder.parts[:1] == ("~",):
        folder = folder.expanduser()
    if folder.is_absolute() or not folder.parts or ".." in folder.parts:
        return (table_path.parent / folder).resolve()
    return folder


def _without_remarks(table: Table) -> Table:
    """Drop rows of units and of totals."""
    keep = []
    for name, folder, *values in zip(*map(table.text, ["recorder", "folder", *_VALUES]), strict=True):
        is_units = (
            not (name or "").strip("-") and not folder and not re.search(r"\d", "".join(filter(None, values)))
        )
        keep.append(not is_units and not (is_summary(name or folder) and not (name and folder)))
    return table.filter(keep)


def _shifts_s(table: Table) -> list[float | None]:
    unit = unit_in(table.headings.get("shift", "")) or "s"
    degrees = " ".join(filter(None, [*table.text("latitude"), *table.text("longitude")]))
    decimal_marks = set(re.findall(r"\d([.,])\d", degrees)) or ({"."} if table.separator != ";" else set())

    def shift_s(text: str) -> float:
        text = re.sub(r"(?<=\d)[ '](?=\d{3}\b)", "", unicodedata.normalize("NFKC", text))
        if found := re.fullmatch(r"\W?[1-9]\d{0,2}([.,])\d{3}(?:(?:\1\d{3})*(?!\1)[.,]\d+)? ?[a-z]*", text):
            if not decimal_marks:
                raise PasserbyError(f"'{text}' could be thousands or decimals: write it like 3600s or 3.6s.")
            if found[1] not in decimal_marks:
                text = text.replace(found[1], "")
        return parse_duration(text, unit)

    return table.parsed("shift", shift_s)


def _starts(table: Table) -> list[datetime | None]:
    texts = [
        " ".join(filter(None, [day and day.removesuffix(" 00:00:00"), start]))
        for day, start in zip(table.text("date"), table.text("start"), strict=True)
    ]
    if "start" not in table and "date" in table:  # A column of dates alone is a note, not a start.
        texts = [text if text and ":" in text.removesuffix(" 00:00:00") else "" for text in texts]
    return table.with_column("start", texts).parsed(
        "start", partial(parse_moment, day_first=find_day_first(texts))
    )


def _positions(table: Table) -> list[tuple[float | None, float | None]]:
    if "coordinates" in table and "latitude" not in table:
        pairs = [re.split(r";|, |,(?=-?\d+\.)|(?<=[NS]) ", text or ";") for text in table.text("coordinates")]
        table = table.with_column("latitude", [pair[0] for pair in pairs])
        table = table.with_column("longitude", [" ".join(pair[1:]) for pair in pairs])
    latitudes = table.parsed("latitude", partial(_degrees, name="latitude", sides="ns", limit=90))
    longitudes = table.parsed("longitude", partial(_degrees, name="longitude", sides="ew", limit=180))
    positions = list(zip(latitudes, longitudes, strict=True))
    for index, (latitude, longitude) in enumerate(positions):
        if (latitude is None) != (longitude is None):
            raise table.error(index, "a position needs a latitude and a longitude: give both or neither.")
    return positions


def _degrees(text: str, name: str, sides: str, limit: int) -> float:
    plain = unicodedata.normalize("NFKC", text).casefold()
    plain = plain.translate(str.maketrans("\u2212\u2013\u2032\u2019\u201d,", "--''\"."))
    if (match := _ANGLE.fullmatch(plain)) and (side := match[1] + match[5]) in ("", "-", *sides):
        whole, minutes, seconds = (float(part or 0) for part in match.group(2, 3, 4))
        if (degrees := whole + minutes / 60 + seconds / 3_600) <= limit:
            return -degrees if side in ("-", sides[1]) else degrees
    raise PasserbyError(f"'{text}' is not a {name}: give degrees from -{limit} to {limit}, like 33.7756.")
