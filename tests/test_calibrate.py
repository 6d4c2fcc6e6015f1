from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest
from results_folders import MONDAY, Recording, rows_of, street, write_folder
from typed_tables import as_csv

from passerby.activity.calibrating import calibrate
from passerby.detection.folder import ModelNote

HOURS = (6, 7, 8, 9, 11, 12, 14, 16, 17, 18, 20, 22)


def write_counts(path, arrivals, hours=HOURS, recorder="north", late=timedelta()):
    rows = [["recorder", "start", "end", "people"]]
    for hour in hours:
        start = MONDAY.replace(tzinfo=None) + timedelta(hours=hour) + late
        rows.append([recorder, start, start + timedelta(minutes=15), arrivals[hour * 3_600 :][:900].sum()])
    path.write_text(as_csv(rows))
    return path


@pytest.fixture
def one_day(tmp_path):
    arrivals, p = street(1)
    write_folder(tmp_path, [Recording(p, MONDAY), Recording(p[:900], MONDAY, "south")])
    return arrivals


@pytest.mark.parametrize("busy", [1, 3])
def test_twelve_quarter_hours_give_the_people_of_other_days_even_in_a_crowd(tmp_path, busy):
    arrivals, p = street(3, busy=busy)
    write_folder(tmp_path, [Recording(0.1 + 0.85 * p, MONDAY)])
    done = calibrate(tmp_path, write_counts(tmp_path / "counts.csv", arrivals))
    assert done.fits["north"].error < done.fits["north"].constant_error / 2
    bins, truth = done.report.activity[96:], 4 * arrivals.reshape(-1, 900).sum(axis=1)[96:]
    hourly_error = (bins["people_per_hour"].to_numpy() - truth).reshape(-1, 4).mean(axis=1)
    assert np.abs(hourly_error).mean() / truth.mean() < 0.1
    assert (
        (bins["people_low"] <= pl.Series(truth)) & (bins["people_high"] >= pl.Series(truth))
    ).mean() > 0.88


def test_a_street_that_is_never_empty_keeps_its_quietest_people(tmp_path):
    arrivals, p = street(1, busy=2)
    write_folder(tmp_path, [Recording(p[8 * 3_600 : 20 * 3_600], MONDAY + timedelta(hours=8))])
    done = calibrate(tmp_path, write_counts(tmp_path / "counts.csv", arrivals, range(8, 20)))
    truth = 4 * arrivals.reshape(-1, 900).sum(axis=1)[32:80]
    assert done.report.activity["people_per_hour"].min() == pytest.approx(truth.min(), rel=0.3)


def test_the_command_states_its_error_and_marks_what_is_beyond_the_counts(cli, tmp_path, one_day):
    done = cli("calibrate", tmp_path, write_counts(tmp_path / "counts.csv", one_day))
    assert done.status == 0 and "left out of the fit, where a constant guess" in done.out
    rows = rows_of(tmp_path / "activity.csv")
    assert (rows[3 * 4]["beyond_calibration"], rows[12 * 4]["beyond_calibration"]) == ("1", "0")
    assert (rows[-1]["recorder"], rows[-1]["people_per_hour"]) == ("south", "")
    assert "Busier or quieter than any count" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cli("report", tmp_path, "--bin", "1h")
    of_quarters = np.mean([float(row["people_per_hour"]) for row in rows[48:52]])
    assert float(rows_of(tmp_path / "activity.csv")[12]["people_per_hour"]) == pytest.approx(
        of_quarters, abs=0.1
    )


def test_counts_at_the_wrong_times_are_called_no_better_than_a_guess(cli, tmp_path, one_day):
    counts = write_counts(tmp_path / "counts.csv", one_day, range(0, 12), late=timedelta(hours=12))
    assert "don't rely on it" in cli("calibrate", tmp_path, counts).out


def test_local_counts_are_not_fitted_to_a_recorder_that_writes_utc(cli, tmp_path):
    arrivals, p = street(1)
    write_folder(tmp_path, [Recording(p, MONDAY.astimezone(UTC))])
    counts = write_counts(tmp_path / "counts.csv", arrivals)
    refused = cli("calibrate", tmp_path, counts)
    assert refused.status == 2 and "far better 4 h later than typed: give their zone with --tz" in refused.err
    done = cli("calibrate", tmp_path, counts, "--tz", "America/New_York")
    assert done.status == 0 and "far better" not in done.err
    assert rows_of(tmp_path / "activity.csv")[0]["start"] == "2024-05-13T00:00:00-04:00"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hours": HOURS[:3]}, "too few counts"),
        ({"late": timedelta(days=30)}, "don't overlap the usable audio (13 May 2024)"),
        ({"recorder": "west"}, "no recorder called 'west'"),
    ],
)
def test_counts_that_cannot_be_used_get_the_cause(cli, tmp_path, one_day, options, cause):
    done = cli("calibrate", tmp_path, write_counts(tmp_path / "counts.csv", one_day, **options))
    assert (done.status, done.err.count("\n")) == (2, 1) and cause in done.err
    assert not (tmp_path / "calibration.json").exists()


def test_one_count_outside_the_audio_is_named_and_the_rest_are_used(cli, tmp_path, one_day):
    done = cli("calibrate", tmp_path, write_counts(tmp_path / "counts.csv", one_day, [*HOURS, 30]))
    assert done.status == 1 and "row 14: the count doesn't overlap" in done.err
    assert "fitted to 12 counts" in done.out


def test_a_calibration_outlives_another_run_but_not_another_model(cli, tmp_path, one_day):
    cli("calibrate", tmp_path, write_counts(tmp_path / "counts.csv", one_day))
    for fingerprint, is_used in (("", True), ("another", False)):
        write_folder(tmp_path, [Recording([0.3] * 900, MONDAY)], model=ModelNote(fingerprint=fingerprint))
        assert ("Run calibrate again" in cli("report", tmp_path).err) != is_used
        assert ("people_per_hour" in rows_of(tmp_path / "activity.csv")[0]) == is_used


def test_audio_without_a_start_cannot_be_matched(cli, tmp_path):
    write_folder(tmp_path, [Recording([0.3] * 900)])
    assert "--start" in cli("calibrate", tmp_path, write_counts(tmp_path / "c.csv", np.ones(86_400, int))).err
