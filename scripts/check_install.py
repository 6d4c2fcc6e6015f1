"""Install a wheel, and then the git URL, into empty environments, and run `detect` to a report in each."""

import os
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def check(source, folder):
    venv.create(folder / "env", with_pip=True)
    programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")

    def run(program, *arguments, status=0):
        environment = os.environ | {"PASSERBY_DATA": str(folder / "absent")}
        done = subprocess.run(
            [programs / program, *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode != status:
            sys.exit(f"{program} {arguments} from {source} ended with {done.returncode}:\n{done.stderr}")
        return done.stderr

    run("python", "-m", "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
    run("python", "-c", "import torch", status=1)
    run("passerby", "simulate", "-o", "street", "--hours", "0.05", "--recorders", "1")
    run("passerby", "detect", "street", "-o", "results")
    assert len((folder / "results" / "seconds.csv").read_text().splitlines()) == 1 + 180
    assert "simulated" in (folder / "results" / "report.html").read_text(encoding="utf-8")
    assert ".[train]" in run("passerby", "train", "street", "-o", "model.onnx", status=2)
    print(f"{source} installs and runs.")


with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", scratch, ROOT], check=True)
    sources = next(Path(scratch).glob("*.whl")), f"git+{ROOT.as_uri()}"
    list(threads.map(check, sources, (Path(scratch, "wheel"), Path(scratch, "git"))))
