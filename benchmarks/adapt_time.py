"""Time and memory of `adapt` on an hour of a site with a noise to learn, and on ten hours."""

import tempfile
from pathlib import Path

import measure
import numpy as np
import soundfile

from passerby.audio.frontend import SAMPLE_RATE_HZ
from passerby.simulation.site import AddedNoise, Site
from passerby.simulation.sounds import Sounds

_FILE_S = 600


def main():
    clatter = Sounds.synthesised().walk(0.5, np.random.default_rng(0))  # sure to be taken for people
    site = Site("courtyard", added_noise=AddedNoise(clatter, 55))
    print("| `adapt` | Time (s) | Peak memory (MB) | Result |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        soundfile.write(folder / "site.flac", np.concatenate(list(site.audio(0, _FILE_S))), SAMPLE_RATE_HZ)
        for hours in (1, 10):
            (audio := folder / str(hours)).mkdir()
            for number in range(hours * 3600 // _FILE_S):
                (audio / f"{number}.flac").hardlink_to(folder / "site.flac")
            run = measure.run([*measure.PASSERBY, "adapt", "built-in", audio, "-o", folder / "adapted.onnx"])
            result = "kept" if "Kept the original" in run.output else "adapted"
            print(f"| {hours} h (it hears at most 4) | {run.wall_s:.0f} | {run.peak_mb:,.0f} | {result} |")


if __name__ == "__main__":
    main()
