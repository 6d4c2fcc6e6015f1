from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from passerby.cli.console import progress_bars, say
from passerby.errors import PasserbyError, require_extra

if TYPE_CHECKING:
    from passerby.annotation.labelling import Annotation


def annotate(
    videos: Annotated[list[Path], Argument(metavar="VIDEO", help="One camera's files, or their folder.")],
    output: Annotated[Path, Option("--output", "-o", metavar="CSV", help="The label file to write.")],
    zones: Annotated[Path | None, Option(metavar="FILE", help="Where the recorders stand, in TOML.")] = None,
    start: Annotated[
        str | None, Option(help="The time of the first picture. Default: from the file's name.")
    ] = None,
    tz: Annotated[str | None, Option(help="The site's time zone, such as Europe/Paris.")] = None,
    preview: Annotated[
        bool, Option("--preview", help="Only draw zones and detections on a few frames, beside the CSV.")
    ] = False,
    thumbnails: Annotated[
        bool, Option("--thumbnails", help="Also write the video at one frame a second, beside the CSV.")
    ] = False,
    detector: Annotated[
        str, Option("--detector", "--model", help="A Transformers model's name or folder.")
    ] = "facebook/detr-resnet-50",
    confidence: Annotated[float, Option(help="The lowest score of a detection that counts.")] = 0.7,
    size: Annotated[
        int | None,
        Option(min=32, max=4096, help="The short side, in pixels, at which the detector sees a frame."),
    ] = None,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Run the detector on unchanged frames too.")
    ] = False,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Changes here don't count: a burnt-in clock."),
    ] = None,
    device: Annotated[
        Literal["cpu", "cuda"] | None, Option(help="Default: a GPU where there is one.")
    ] = None,
    cache: Annotated[
        Path | None, Option(help="Where detections are kept. Default: your cache folder.")
    ] = None,
) -> None:
    """Count the people around each recorder in video, as ASPED's labels."""
    require_extra("video")
    from passerby.annotation import labelling, pictures
    from passerby.annotation.change import parse_rectangle
    from passerby.annotation.footage import THUMBNAILS_ENDING, Footage
    from passerby.annotation.watching import Watcher
    from passerby.annotation.zones_file import Layout
    from passerby.tables import write_csv
    from passerby.times import parse_moment, parse_zone

    if zones is None and not preview:
        raise PasserbyError(
            "There are no zones: give --zones FILE, or --preview for frames to measure them on."
        )
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise PasserbyError(f"{output} is not a name for the labels: give a file that ends in .csv.")
    layout = Layout.from_path(zones) if zones else None
    footage = Footage.from_paths(
        videos, parse_moment(start) if start else None, parse_zone(tz) if tz else None
    )
    ignored = [parse_rectangle(text) for text in ignore or []]
    watcher = Watcher(detector, confidence, device, size, every_frame, ignored, cache)
    for note in [*footage.problems, *(layout.notes(footage.size) if layout else [])]:
        say(note)
    if preview or layout is None:
        with progress_bars() as progress:
            paths = pictures.write_previews(
                footage, layout, watcher, output.with_name(f"{output.stem}_preview"), progress
            )
        print(*paths, sep="\n")
        say("These pictures may show people. Run again without --preview to write the labels.")
        raise Exit(1 if footage.problems else 0)
    if footage.start is None:
        say("The video's start is unknown, so timestamps stay empty: give --start to fill them.")
    with progress_bars() as progress:
        result = labelling.annotate(footage, layout, watcher, progress=progress)
        write_csv(result.labels, output)
        if thumbnails:
            pictures.write_thumbnails(footage, output.with_name(output.stem + THUMBNAILS_ENDING), progress)
    _summarise(result, output)
    raise Exit(1 if footage.problems or result.unreadable_s else 0)


def _summarise(result: "Annotation", output: Path) -> None:
    say(
        f"Wrote {result.labels.height:,} seconds of labels to {output}. "
        f"The detector ran on {result.detector_runs:,}; the rest were unchanged, blind or in the cache."
    )
    if result.dark_s:
        say(f"Too dark to label, so left empty: {result.dark_s:,} s.")
    if result.unreadable_s:
        say(f"Missing or damaged in the video, so left empty: {result.unreadable_s:,} s.")
