"""Video to ASPED's label columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

import numpy as np
import polars as pl

from passerby.annotation.boxes import Boxes, Kind
from passerby.annotation.cache import Look, View
from passerby.annotation.footage import Footage, clock_reading
from passerby.annotation.watching import Watcher
from passerby.annotation.zone import Zone
from passerby.annotation.zones_file import Layout
from passerby.arrays import Bools, Ints
from passerby.datasets.label_files import BUS_COLUMN, count_column, vehicle_column
from passerby.errors import PasserbyError
from passerby.progress import Progress, silent

_PICTURES_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Annotation:
    """A label table, and how it came about."""

    labels: pl.DataFrame
    footage: Footage
    dark_s: int
    unreadable_s: int
    detector_runs: int
    """Pictures that the detector saw in this run; the others were unchanged or in the cache."""


def annotate(
    videos: Sequence[Path] | Footage,
    zones: Path | Layout,
    watcher: Watcher | None = None,
    *,
    start: datetime | None = None,
    zone: tzinfo | None = None,
    progress: Progress = silent,
) -> Annotation:
    """Count people and flag vehicles around each recorder, in each second of one camera's videos."""
    layout = zones if isinstance(zones, Layout) else Layout.from_path(zones)
    footage = videos if isinstance(videos, Footage) else Footage.from_paths(videos, start, zone)
    watcher = watcher or Watcher()
    if not any(len(each.outline(footage.size)) for each in layout.zones):
        raise PasserbyError("No zone lies in the picture: check the recorders' positions with --preview.")
    tables, views, detector_runs = [], Counter[View](), 0
    for reel in (reel for reel in footage.reels if reel.seconds):
        looks, runs = watcher.watch(
            reel, lambda done: progress("Watching", views.total() + done, footage.second_count)
        )
        table = label_looks(looks, layout.zones, footage.size, watcher.confidence)
        tables.append(table.select(pl.Series("frame", reel.seconds), pl.all()))
        views.update(look.view for look in looks)
        detector_runs += runs
    labels = pl.concat(tables)
    stamps = [
        footage.start and f"{clock_reading(footage.start, n):%Y-%m-%d %H:%M:%S}" for n in labels["frame"]
    ]
    labels = labels.select(pl.Series("timestamp", stamps, pl.String), pl.all())
    return Annotation(labels, footage, views[View.DARK], views[View.UNREADABLE], detector_runs)


def label_looks(
    looks: Sequence[Look], zones: Sequence[Zone], size: tuple[int, int], confidence: float
) -> pl.DataFrame:
    """The label columns for each look; null where the camera is blind."""
    seen = [Boxes.from_bytes(look.boxes) for look in looks if look.boxes is not None] or [
        Boxes.from_bytes(b"")
    ]
    by_picture = pl.concat(
        _label_pictures(seen[first : first + _PICTURES_AT_ONCE], zones, size, confidence)
        for first in range(0, len(seen), _PICTURES_AT_ONCE)
    )
    latest = np.cumsum([look.boxes is not None for look in looks]) - 1
    source = pl.Series(
        [int(n) if look.view is View.CLEAR else None for n, look in zip(latest, looks, strict=True)],
        dtype=pl.UInt32,
    )
    return by_picture.select(pl.all().gather(source))


def _label_pictures(
    pictures: Sequence[Boxes], zones: Sequence[Zone], size: tuple[int, int], confidence: float
) -> pl.DataFrame:
    boxes = Boxes(np.concatenate([each.rows for each in pictures]))
    picture_of_box = np.repeat(np.arange(len(pictures)), [len(each.rows) for each in pictures])
    is_person = boxes.are(Kind.PERSON, min_score=confidence)
    is_vehicle = boxes.are(Kind.VEHICLE, Kind.BUS, min_score=confidence)
    is_bus = boxes.are(Kind.BUS, min_score=confidence)

    def count(chosen: Bools) -> Ints:
        return np.bincount(picture_of_box[chosen], minlength=len(pictures))

    people, vehicles, hidden = {}, {}, np.zeros(len(pictures), bool)
    for zone in zones:
        is_visible = pl.lit(len(zone.outline(size)) > 0)
        overlaps = zone.overlaps(boxes.corners, size)
        people[count_column(zone.recorder, zone.radius_m)] = pl.when(is_visible).then(
            pl.Series(count(is_person & zone.contains(boxes.feet)))
        )
        vehicles[vehicle_column(zone.recorder, zone.radius_m)] = pl.when(is_visible).then(
            pl.Series(count(is_vehicle & overlaps) > 0)
        )
        hidden |= count(is_bus & overlaps) > 0
    columns = {**people, **vehicles, BUS_COLUMN: pl.lit(pl.Series(hidden))}
    return pl.select(column.cast(pl.Int32).alias(name) for name, column in columns.items())
