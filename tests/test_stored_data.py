"""What each released format version wrote still opens, whole. Never change a file under `stored/`."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import passerby

STORED = Path(__file__).with_name("stored")


def test_a_model_of_version_1():
    time_s = np.arange(3 * 16_000) / 16_000
    plucks = 0.1 * np.sin(2 * np.pi * 1000 * time_s) * np.exp(-(time_s % 1) * (time_s // 1 + 1))
    seconds = passerby.detect(plucks, 16_000, model=STORED / "1/model.onnx")
    assert seconds["p_pedestrian"].to_list() == pytest.approx([0.29943, 0.83202, 0.99550], abs=1e-4)
    assert seconds["pedestrian"].to_list() == [0, 1, 1]


def test_results_and_a_calibration_of_version_1(cli, tmp_path):
    folder = shutil.copytree(STORED / "1/results", tmp_path / "results")
    (folder / "activity.csv").unlink()
    assert cli("report", folder).status == 0
    columns = ["recorder", "start", "coverage", "occupied_share", "events", "people_per_hour"]
    now, then = (pl.read_csv(each / "activity.csv")[columns] for each in (folder, STORED / "1/results"))
    assert_frame_equal(now, then)
