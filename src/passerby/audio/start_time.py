"""When a recording began, from its metadata or its name. Never from its modification time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

_ZONE = (
    r"(?:\s?\(?(?P<zone>Z(?![A-Za-z])|(?:UTC|GMT)?[+-](?:0\d|1[0-4]):?(?:00|30|45)(?!\d)"
    r"|[+-]\d:(?:00|30|45)(?!\d)|(?:UTC|GMT)(?:[+-]\d\d?(?::\d\d?)?)?))?"
)
_TIME = r"(?P<hour>\d\d)[-_.:h ]?(?P<minute>\d\d)[-_.:m ]?(?P<second>\d\d)(?P<fraction>\.\d{1,9})?(?!\d)s?"
_HALF_DAY = r"(?:[ _]?(?P<half>[AP]M)(?![A-Za-z]))?"
_BETWEEN = r"(?:[-_ T$.]{0,3}|[-_ ][A-Za-z]+[-_ ](?:RTSP_\d+-)?)"
_DATE = r"(?<!\d)(?P<year>(?:19[7-9]|20\d)\d)(?P<mark>[-_.:/ ]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"

_YEAR_FIRST = re.compile(_DATE + _BETWEEN + _TIME + _HALF_DAY + _ZONE, re.ASCII)
# Without seconds, four digits may be a take number; a mark between hour and minute settles it.
_TO_THE_MINUTE = re.compile(
    _DATE + r"[-_ T](?P<hour>\d\d)[-_.:h](?P<minute>\d\d)(?![-_.:]?\d)" + _HALF_DAY + _ZONE, re.ASCII
)
_YEAR_LAST = re.compile(
    r"(?<!\d)(?P<a>\d\d)(?P<mark>[-_./]?)(?P<b>\d\d)(?P=mark)(?P<c>20\d\d|\d\d)[-_ T]"
    + _TIME
    + _HALF_DAY
    + _ZONE,
    re.ASCII,
)
_DATE_AND_FOUR_DIGITS = re.compile(r"(?<!\d)(20\d{6}|\d{6})[-_]\d{4}(?!\d)", re.ASCII)
_AUDIOMOTH_COMMENT = re.compile(
    r"Recorded at (?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?P<fraction>\.\d{1,9})? "
    r"(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<year>\d{4})(?: ?\((?P<zone>[^)]*)\))?",
    re.ASCII,
)
_AUDIOMOTH_NAME = re.compile(r"([0-9A-F]{16}_)?\d{8}_\d{6}(_\d{3})?(_SYNC)?", re.ASCII)
_AUDIOMOTH_HEX_NAME = re.compile(r"(?=.*[A-F])(5[7-9A-F]|[67][0-9A-F])[0-9A-F]{6}")  # 2016 to 2038
_TRIGGERED_NAME = re.compile(r"(?<![0-9])[0-9]{8}_[0-9]{6}T\.wav$", re.IGNORECASE)
_GUANO_TIMESTAMP = re.compile(r"^[ \t]*Timestamp[ \t]*:(.*)$", re.MULTILINE | re.IGNORECASE)
_OFFSET = re.compile(r"(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?", re.ASCII)

_Fields = dict[str, str | None]


@dataclass(frozen=True, slots=True)
class Start:
    """A file's own claim of when it began. `time` is naive where the file doesn't give its zone."""

    time: datetime | None = None
    source: str = ""
    note: str = ""


def is_triggered(name: str) -> bool:
    """Whether this is an AudioMoth file from which the quiet stretches were squeezed out."""
    return _TRIGGERED_NAME.search(name) is not None


def find_start(name: str, tags: dict[str, str]) -> Start:
    """The best start that a file's name and its `guano`, `comment`, `bext` and `date` tags give."""
    claims = list(_claims(name.rpartition(".")[0] or name, tags))
    known = [claim for claim in claims if claim.time]
    if not known:
        return claims[0] if claims else Start()
    best = known[0]
    assert best.time
    # A lesser source may add the zone to the same clock time, but UTC is often only a default.
    for other in [] if best.time.tzinfo else known:
        zoned = other.time if other.time and other.time.tzinfo and other.time.tzinfo is not UTC else None
        if zoned and abs(zoned.replace(tzinfo=None) - best.time) < timedelta(seconds=2):
            return other
    return best


def _claims(stem: str, tags: dict[str, str]) -> Iterator[Start]:
    if (line := _GUANO_TIMESTAMP.search(tags.get("guano", ""))) and (time := _iso_time(line[1])):
        yield Start(time, "guano")
    comment = tags.get("comment") or tags.get("description", "")
    if match := _AUDIOMOTH_COMMENT.search(comment):
        # The first firmware wrote no zone, and knew only UTC.
        fields = match.groupdict() | {"zone": "UTC" if match["zone"] is None else match["zone"]}
        if time := _assemble(fields):
            odd_zone = f"its comment's time zone ({match['zone']}) is not understood: give --tz"
            yield Start(time, "audiomoth", "" if time.tzinfo else odd_zone)
    if time := _year_first(tags.get("bext", "")):
        yield Start(time, "bext")
    yield from _name_claims(stem)
    for text in (tags.get("date", ""), comment):
        if time := _year_first(text):
            yield Start(time, "tag")


def _name_claims(stem: str) -> Iterator[Start]:
    if _AUDIOMOTH_HEX_NAME.fullmatch(stem):
        yield Start(datetime.fromtimestamp(int(stem, 16), UTC), "name")
    elif time := _year_first(stem):
        yield Start(time.replace(tzinfo=UTC) if _AUDIOMOTH_NAME.fullmatch(stem) else time, "name")
    elif match := _YEAR_LAST.search(stem):
        a, b, c = match["a"], match["b"], match["c"]
        orders = (
            [(c, b, a), (c, a, b)] if len(c) == 4 else [(f"20{a}", b, c), (f"20{c}", b, a), (f"20{c}", a, b)]
        )
        readings = {
            _assemble(match.groupdict() | {"year": y, "month": m, "day": d}) for y, m, d in orders
        } - {None}
        if len(readings) == 1:
            yield Start(readings.pop(), "name")
        elif readings:
            yield Start(note="the date in its name can be read in more than one way: give --start")
    elif _DATE_AND_FOUR_DIGITS.search(stem):
        yield Start(
            note="the digits after the date in its name may be a take number, not a time: give --start"
        )


def _iso_time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text.strip("\0 \r"))
    except ValueError:
        return _year_first(text)
    if (time.utcoffset() or timedelta()) % timedelta(minutes=1):
        time = time.replace(tzinfo=None)
    return time if len(text.strip()) > len("2000-01-01") and 1970 <= time.year < 2100 else None


def _year_first(text: str) -> datetime | None:
    for pattern in (_YEAR_FIRST, _TO_THE_MINUTE):
        position = 0
        while match := pattern.search(text, position):
            if time := _assemble(match.groupdict()):
                return time
            position = match.start() + 1  # it was a serial number that looks like a date
    return None


def _assemble(fields: _Fields) -> datetime | None:
    year, month, day, hour, minute, second = (
        int(fields.get(name) or 0) for name in ("year", "month", "day", "hour", "minute", "second")
    )
    if fields.get("half") and 1 <= hour <= 12:
        hour = hour % 12 + (12 if fields["half"] == "PM" else 0)
    try:
        time = datetime(year, month, day, hour, minute, second, tzinfo=_zone(fields.get("zone")))
    except ValueError:
        return None
    return time + timedelta(seconds=float(fields.get("fraction") or 0)) if 1970 <= year < 2100 else None


def _zone(text: str | None) -> timezone | None:
    match = _OFFSET.fullmatch(text.replace(" ", "")) if text else None
    if not match:
        return None
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return timezone(-offset if match["sign"] == "-" else offset) if offset <= timedelta(hours=14) else None
