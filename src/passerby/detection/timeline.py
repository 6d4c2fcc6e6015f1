"""Putting one recorder's files on the clock, and joining those that follow each other into streams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from passerby.audio.file import AudioError, AudioFile
from passerby.audio.start_time import Start
from passerby.errors import PasserbyError
from passerby.times import localise

_MEETS_WITHIN = timedelta(seconds=1)  # names and headers give whole seconds
_SAME_DEPLOYMENT = timedelta(days=1)
_AFTER_A_LOSS = (
    "its time is unknown, since the length of {name} before it is: "
    "replace that file, or remove it if it held no audio"
)
_REPEATED_HOUR = (
    "it starts in the hour that the clocks repeat, so its time is left empty: "
    "if the recorder's clock did not change, give --tz as a fixed offset"
)
_CLOCK_KEPT = "the recorder's clock did not follow the clock change, so times go on at its earlier UTC offset"


@dataclass(frozen=True)
class Clock:
    """What the user says of a recorder's time."""

    start: datetime | None = None
    zone: tzinfo | None = None
    shift_s: float = 0.0
    start_source: str = "option"

    def shifted(self, time: datetime) -> datetime:
        try:
            moved = (time.astimezone(_fixed(time)) if time.tzinfo else time) + timedelta(seconds=self.shift_s)
        except OverflowError:
            moved = datetime.max
        if not 1900 <= moved.year <= 2200:
            raise PasserbyError("That start and shift put the audio outside 1900 to 2200: check them both.")
        return moved

    def given_start(self) -> datetime | None:
        return self.start and self.shifted(localise(self.start, self.zone))

    def shown(self, time: datetime | None) -> datetime | None:
        """The same moment in the user's zone."""
        return time.astimezone(self.zone) if time and time.tzinfo and self.zone else time


@dataclass
class Take:
    """Files that make one stream. Each file's `start` is where the stream puts it."""

    start: datetime | None
    files: list[AudioFile] = field(default_factory=list)
    frame_count: int = 0

    @property
    def end(self) -> datetime | None:
        elapsed_s = self.frame_count / self.files[0].sample_rate_hz if self.files else 0
        return self.start and self.start + timedelta(seconds=elapsed_s)

    def can_hold(self, file: AudioFile) -> bool:
        """Whether the file's samples can follow on from the last file's."""
        last = self.files[-1]
        same_layout = (last.sample_rate_hz, last.channels) == (file.sample_rate_hz, file.channels)
        return same_layout and last.lost_frames == 0

    def add(self, file: AudioFile, source: str, note: str) -> "Take":
        self.files.append(replace(file, start=Start(self.end, source if self.start else "", note)))
        self.frame_count += file.frame_count
        return self


def lay_out(entries: Sequence[AudioFile | AudioError], clock: Clock) -> list[Take]:
    """One recorder's files, given in natural order, as streams."""
    if given_start := clock.given_start():
        return list(_from_given_start(entries, given_start, clock))
    files = [entry for entry in entries if isinstance(entry, AudioFile)]
    placed = list(zip(files, _true_starts(files, clock), strict=True))
    placed.sort(key=lambda pair: _in_time(pair[1].time))
    takes: list[Take] = []
    for file, start in placed:
        if not (takes and takes[-1].can_hold(file) and _meet(takes[-1].end, start.time)):
            takes.append(Take(start.time))
        takes[-1].add(file, start.source, start.note)
    return takes


def _from_given_start(
    entries: Sequence[AudioFile | AudioError], start: datetime, clock: Clock
) -> Iterator[Take]:
    take, note = Take(start), ""
    for entry in entries:
        if isinstance(entry, AudioFile):
            if take.files and not take.can_hold(entry):
                yield take
                lost_s = (take.files[-1].lost_frames or 0) / take.files[-1].sample_rate_hz
                take = Take(take.end and take.end + timedelta(seconds=lost_s))
            take.add(entry, clock.start_source, note)
        if isinstance(entry, AudioError) or entry.lost_frames is None:
            if take.files:
                yield take
            take, note = Take(None), note or _AFTER_A_LOSS.format(name=entry.path.name)
    if take.files:
        yield take


def _true_starts(files: Sequence[AudioFile], clock: Clock) -> Iterator[Start]:
    """Each file's start, shifted, and at a fixed UTC offset where that is known.

    Many recorders ignore summer time. The files around the change tell which kind this is.
    """
    previous_end: datetime | None = None
    clock_kept = False
    for file in files:
        start = file.start
        time = start.time and clock.shifted(start.time)
        if not time or time.tzinfo or not clock.zone:
            yield replace(start, time=time)
            continue
        earlier, later = (
            time.replace(tzinfo=_fixed(time.replace(tzinfo=clock.zone, fold=f))) for f in (0, 1)
        )
        unchanged = time.replace(tzinfo=previous_end.tzinfo) if previous_end else earlier
        meeting = [reading for reading in (unchanged, earlier, later) if _meet(previous_end, reading)]
        if meeting:
            time = meeting[0]
        elif clock_kept and previous_end and abs(unchanged - previous_end) < _SAME_DEPLOYMENT:
            time = unchanged
        elif earlier < later:
            yield Start(note=_REPEATED_HOUR)
            continue
        else:
            time = earlier  # for a reading that the clocks skip, this is the offset before the change
        was_kept, clock_kept = clock_kept, time.utcoffset() != time.astimezone(clock.zone).utcoffset()
        previous_end = time + timedelta(seconds=file.duration_s)
        yield Start(time, start.source, _CLOCK_KEPT if clock_kept and not was_kept else start.note)


def _fixed(time: datetime) -> timezone:
    """At a fixed offset, adding to a time adds elapsed time."""
    return timezone(time.utcoffset() or timedelta())


def _meet(end: datetime | None, start: datetime | None) -> bool:
    if end is None or start is None or (end.tzinfo is None) != (start.tzinfo is None):
        return False
    return abs(start - end) < _MEETS_WITHIN


def _in_time(time: datetime | None) -> tuple[int, float]:
    """Sorts times with a zone, then those without, then unknown ones."""
    if time is None:
        return 2, 0.0
    return (0, time.timestamp()) if time.tzinfo else (1, time.replace(tzinfo=UTC).timestamp())
