"""`passerby download`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from passerby.cli.console import progress_bars, say
from passerby.cli.dataset_output import end_with
from passerby.errors import require_extra


def download(
    name: Annotated[
        Literal["asped-a", "asped-b", "fsd50k", "vggish", "yamnet"], Argument(help="What to fetch.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Default: ./NAME, or for weights the folder that train reads.",
        ),
    ] = None,
    period: Annotated[list[str] | None, Option(help="Only this recording period. May be repeated.")] = None,
    location: Annotated[list[str] | None, Option(help="Only this location. May be repeated.")] = None,
    labels_only: Annotated[bool, Option("--labels-only", help="No audio and no video.")] = False,
    no_video: Annotated[bool, Option("--no-video", help="No video, which Passerby doesn't need.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="State the size and stop.")] = False,
    mirror: Annotated[str | None, Option(metavar="URL", help="A server with the publisher's paths.")] = None,
) -> None:
    """Fetch a dataset or an encoder's weights from the publisher. Run it again to resume."""
    require_extra("train")
    from passerby.datasets.download import Download, in_units
    from passerby.datasets.publishers import Part

    part = Part(period or (), location or (), audio=not labels_only, video=not no_video)
    job = Download.plan(name, output, part, mirror)
    say(
        f"{name}: {len(job.files):,} files, {in_units(job.total_bytes)}, with {in_units(job.missing_bytes)} "
        f"to fetch. It needs {in_units(job.needed_bytes)} of disk, and {in_units(job.free_bytes)} is free."
    )
    if not dry_run:
        with progress_bars() as progress:
            problems = job.run(progress)
        end_with(problems)
        print(job.folder)
