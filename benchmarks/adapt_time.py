"""Time and memory of `adapt` on an hour of a site and on ten hours, each with 20 labelled minutes more."""

import tempfile
from pathlib import Path

import measure

from passerby.simulation.site import DEFAULT_START
from passerby.simulation.writing import simulate


def main():
    print("| `adapt` | Time (s) | Peak memory (MB) |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder / "labelled", hours=1 / 3, recorders=1, start=DEFAULT_START.replace(hour=16))
        (recording,) = folder.rglob("*.flac")
        unlabelled = folder / "copy.flac"
        unlabelled.write_bytes(recording.read_bytes())
        for hours in (1, 10):
            (audio := folder / str(hours)).mkdir()
            for number in range(3 * hours):
                (audio / f"{number}.flac").hardlink_to(unlabelled)
            paths = folder / "labelled", audio
            run = measure.run([*measure.PASSERBY, "adapt", "built-in", *paths, "-o", folder / "m.onnx"])
            print(f"| {hours} h (it hears at most 4) | {run.wall_s:.0f} | {run.peak_mb:,.0f} |")


if __name__ == "__main__":
    main()
