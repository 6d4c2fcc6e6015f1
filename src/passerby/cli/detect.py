import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from passerby.cli.console import progress_bars, say
from passerby.cli.options import Channel, Device, ModelFile, Radius, Scheduler, WorkerCount


def detect(
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Audio files, or folders of them.")],
    folder: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")],
    start: Annotated[
        str | None,
        Option(metavar="TIME", help="When each recorder's first file began. Default: what the files say."),
    ] = None,
    tz: Annotated[str | None, Option(metavar="ZONE", help="The site's zone, such as Europe/Paris.")] = None,
    shift: Annotated[
        str | None, Option(metavar="LENGTH", help="Add this to a wrong clock, such as 1h or -90s.")
    ] = None,
    sites: Annotated[
        Path | None, Option(metavar="TABLE", help="Names, clocks and positions, by recorder.")
    ] = None,
    bin_length: Annotated[str, Option("--bin", metavar="LENGTH", help="Such as 5min or 1h.")] = "15min",
    channel: Channel = None,
    model: ModelFile = None,
    radius: Radius = None,
    parquet: Annotated[bool, Option("--parquet", help="Also write each table as Parquet.")] = False,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    device: Device = "cpu",
) -> None:
    """Find pedestrians in recordings, and write tables and a report."""
    from passerby.activity.analysis import analyse
    from passerby.detection.settings import Settings

    started = time.perf_counter()
    settings = Settings(
        model, radius, channel, sites=sites, device=device, workers=workers, scheduler=scheduler
    )
    with progress_bars() as progress:
        found = analyse(
            paths,
            folder,
            settings.timed(start, tz, shift),
            bin_length=bin_length,
            parquet=parquet,
            progress=progress,
        )
    audio = f"{_length(found.audio_s)} of audio in {found.file_count:,} file{'s' * (found.file_count != 1)}"
    elapsed_s = time.perf_counter() - started
    say(f"Nothing has changed in {audio}." if found.unchanged else f"Analysed {audio} in {elapsed_s:.1f} s.")
    say("\n".join([*found.summary, *found.problems]))
    if more := found.noted_count - len(found.problems):
        say(f"See {folder / 'files.csv'} for notes on {more:,} more.")
    say(f"Report: {folder / 'report.html'}")
    if found.faulty_count:
        raise Exit(1)


def _length(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"
