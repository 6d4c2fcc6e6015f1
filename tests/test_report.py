"""What `report` says, and its options."""

import json
import re
from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results_folders import MONDAY, NEW_YORK, PEOPLE_PER_HOUR, Recording, rows_of, write_folder

from passerby.activity.calibration import Calibration
from passerby.activity.curve import Observations, fit_counts
from passerby.activity.report import build_report
from passerby.detection.folder import ModelNote

SHARE_BY_HOUR = np.array(PEOPLE_PER_HOUR) / 500


def hourly(days, recorder="north", share=lambda day, hour: SHARE_BY_HOUR[hour], hours=range(24), **rest):
    """Twenty seconds of each hour."""
    return [
        Recording(
            np.full(20, share(day, hour)),
            MONDAY + timedelta(day, hours=hour),
            recorder,
            threshold=0.3,
            **rest,
        )
        for day in days
        for hour in hours
    ]


def page_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def sections_of(folder):
    return re.findall("<h2>(.*?)</h2>", page_of(folder))


def test_it_opens_with_the_busiest_hour_and_day_and_the_usable_audio(cli, tmp_path):
    week = hourly(range(7), share=lambda day, hour: SHARE_BY_HOUR[hour] + 0.1 * (day == 4))
    done = cli("report", write_folder(tmp_path, week))
    assert done.status == 0 and str(tmp_path / "report.html") in done.err
    for words in ("busiest hour was 17:00\u201318:00", "busiest day was Friday 17 May (24%).", "All 56 min"):
        assert words in done.err and words in page_of(tmp_path)
    assert "Weekdays against weekends" in page_of(tmp_path)
    assert "still hold speech" in page_of(tmp_path)


def test_a_busy_recorder_that_ran_only_at_night_makes_no_rush_hour(tmp_path):
    nights = hourly(range(3), "bar", lambda day, hour: 0.9 + SHARE_BY_HOUR[hour], hours=range(4))
    report = build_report(write_folder(tmp_path, hourly(range(3)) + nights))
    assert "busiest hour was 17:00" in report.summary[1]
    assert "patterns, not their totals" in page_of(tmp_path)


def test_an_empty_street_has_no_rush_hour(tmp_path):
    traffic = hourly(range(7), share=lambda day, hour: 0.01 + SHARE_BY_HOUR[hour] / 4)
    summary = " ".join(build_report(write_folder(tmp_path, traffic)).summary)
    assert "no hour of the day stands out" in summary and "busiest" not in summary


def test_hours_that_differ_only_by_chance_have_no_rush_hour(tmp_path):
    rng = np.random.default_rng(0)
    report = build_report(write_folder(tmp_path, hourly(range(7), share=lambda *_: rng.uniform(0.2, 0.6))))
    assert report.summary[1].startswith("No hour of the day stands out")


@pytest.mark.parametrize(
    ("recordings", "charts"),
    [
        ([], []),
        ([Recording([np.nan] * 5)], []),
        ([Recording([0.5] * 10)], ["Activity over time", "Vehicles and sound level"]),
        ([Recording([0.5] * 3)] * 30, ["File by file"]),
        (hourly([0]), ["Activity over time", "Hour of day", "Vehicles and sound level"]),
        (
            hourly([0, 1]) + hourly([1], "south"),
            [
                "Activity over time",
                "Hour of day",
                "Day by day",
                "Recorders side by side",
                "Vehicles and sound level",
            ],
        ),
    ],
)
def test_charts_that_the_data_cannot_support_are_left_out(tmp_path, recordings, charts):
    build_report(write_folder(tmp_path, recordings))
    assert sections_of(tmp_path) == [*charts, "Data quality", "Method and limits", "Privacy"]
    assert "Weekdays against weekends" not in page_of(tmp_path)
    assert not re.search(r"\b(nan|None|inf)\b", page_of(tmp_path))


ODD_RECORDINGS = st.builds(
    lambda p, count, zone, at_s, **rest: Recording(
        np.full(count, p),
        None if zone == "none" else (MONDAY + timedelta(seconds=at_s)).replace(tzinfo=zone),
        **rest,
    ),
    st.sampled_from([0, 0.6, 1, np.nan]),
    st.sampled_from([1, 7, 130, 4_000]),
    st.sampled_from(["none", None, UTC, NEW_YORK]),
    st.integers(0, 20_000) | st.integers(0, 60).map(lambda n: n * 25_000) | st.integers(-(10**9), 10**8),
    recorder=st.sampled_from(["north", "south"]),
    vehicle=st.sampled_from([0.9, np.nan]),
)


@given(
    st.lists(ODD_RECORDINGS, max_size=8),
    st.sampled_from([None, 4_200, 86_400]),
    st.sampled_from([None, NEW_YORK]),
    st.booleans(),
)
def test_any_mix_of_recordings_gives_a_page(tmp_path_factory, recordings, bin_s, zone, is_calibrated):
    folder = write_folder(tmp_path_factory.mktemp("mix"), recordings)
    if is_calibrated:
        people = np.arange(1.0, 6)
        fit = fit_counts(Observations(people, np.ones(5), np.arange(5), people / 9, np.full(5, 900.0)))
        Calibration(fits={"north": fit}).save(folder / "calibration.json")
    bins = build_report(folder, bin_s=bin_s, zone=zone).activity
    assert bins["coverage"].is_between(0, 1).all()
    assert not bins.select((pl.col("low") > pl.col("occupied_share")).any()).item()
    assert not re.search(r"\b(nan|None|inf)\b", page_of(folder))


def test_data_quality_names_each_trouble(tmp_path):
    recordings = [
        *hourly([0], hours=[8, 9], weather=0.9),
        *hourly([0], hours=[10], vehicle=0.95),
        *hourly([0], "loud", hours=[10], clipped=0.1),
        *hourly([0], "dead", lambda *_: np.nan, hours=[10]),
    ]
    summary = " ".join(build_report(write_folder(tmp_path, recordings, failed=["junk.wav"])).summary)
    assert re.search(
        r"1 file could not be read.*was dead.* at dead.*too loud for the recorder at loud", summary
    )
    for words in ("junk.wav", "08:00\u201310:00</td><td>Wind or rain", "11:00</td><td>Unbroken traffic"):
        assert words in page_of(tmp_path)


def test_the_page_says_what_the_model_predicts(tmp_path):
    model = ModelNote(predicts="within_radius", radius_m=6)
    report = build_report(write_folder(tmp_path, [Recording([0.5] * 10)], model=model))
    assert report.summary[0] == "Someone was within 6 m 50% of the time."
    assert "could be heard" not in page_of(tmp_path)


def test_a_range_of_dates_with_some_left_out_leaves_the_seconds_alone(cli, tmp_path):
    seconds = (write_folder(tmp_path, hourly(range(7))) / "seconds.csv").read_bytes()
    dates = ["--from", "2024-05-14", "--to", "18 May 2024", "--exclude", "2024-05-15..2024-05-16"]
    assert cli("report", tmp_path, "--bin", "1d", *dates).status == 0
    assert [row["start"][8:10] for row in rows_of(tmp_path / "activity.csv")] == ["14", "17", "18"]
    assert "Left out: 15 May to 16 May 2024" in page_of(tmp_path)
    assert cli("report", tmp_path, "--bin", "1d").status == 0
    assert len(rows_of(tmp_path / "activity.csv")) == 7
    assert (tmp_path / "seconds.csv").read_bytes() == seconds


@pytest.mark.parametrize(("rise", "finding"), [(0.05, "a clear rise"), (0, "within chance")])
def test_two_periods_are_compared_over_matching_hours_and_weekdays(cli, tmp_path, rise, finding):
    weather = np.random.default_rng(1).normal(0, 0.01, 14)

    def share(day, hour):
        return 0.05 + SHARE_BY_HOUR[hour] + 0.2 * (day % 7 > 4) + rise * (day > 6) + weather[day]

    after = hourly(range(8, 12), share=share, hours=range(7, 19))
    write_folder(tmp_path, hourly(range(7), share=share) + after)
    assert finding in cli("report", tmp_path, "--change", "2024-05-20").err
    row = rows_of(tmp_path / "comparison.csv")[-1]
    assert (row["matched_hours"], row["after_dates"]) == ("48", "2024-05-21..2024-05-24")
    assert float(row["change"]) == pytest.approx(rise + weather[8:12].mean() - weather[1:5].mean(), abs=1e-4)
    assert float(row["low"]) < rise < float(row["high"])
    cli("report", tmp_path, "--compare", "..2024-05-19", "2024-05-21..2024-05-24")
    assert rows_of(tmp_path / "comparison.csv")[-1] == row


def test_coordinates_give_a_plan_and_a_layer(cli, tmp_path):
    (tmp_path / "sites.csv").write_text("site,lat,lon\nNorth,33.78,-84.39\nSouth,33.77,-84.4\nSpare,,")
    folder = write_folder(tmp_path / "out", hourly([0]) + hourly([0], "south"))
    assert cli("report", folder, "--sites", tmp_path / "sites.csv").status == 0
    north, _ = json.loads((folder / "recorders.geojson").read_text())["features"]
    assert north["geometry"] == {"type": "Point", "coordinates": [-84.39, 33.78]}
    assert (north["properties"]["recorder"], north["properties"]["busiest_hour"]) == ("north", 17)
    assert "Plan of the recorders" in page_of(folder)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--bin", "0"], "from 1s to 1d"),
        (["--bin", "often"], "not a length of time"),
        (["--tz", "Mars"], "time zone"),
        (["--from", "2025-01-01"], "choose dates from 2024-05-13 to 2024-05-14"),
        (["--from", "2024-05-14", "--to", "2024-05-13"], "earlier date first"),
        (["--compare", "2024-05-13", "2024-05-14"], "same days of the week"),
        (["--compare", "2024-05-13..", "2024-05-14"], "don't overlap"),
        (["--change", "2024-06-01"], "no usable audio"),
    ],
)
def test_a_wrong_call_gets_one_sentence_and_keeps_the_earlier_page(cli, tmp_path, options, cause):
    build_report(write_folder(tmp_path, hourly([0, 1])))
    earlier, done = page_of(tmp_path), cli("report", tmp_path, *options)
    assert (done.status, done.err.count("\n")) == (2, 1) and cause in done.err
    assert page_of(tmp_path) == earlier


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("seconds.csv", "recorder;file\na;b\n", "not as Passerby wrote it"),
        ("results.json", "{", "damaged"),
        ("results.json", '{"format_version": 99}', "newer Passerby"),
        ("calibration.json", '{"fits": {"north": 3}}', "run calibrate again"),
    ],
)
def test_a_damaged_folder_gets_one_sentence(cli, tmp_path, name, text, cause):
    (write_folder(tmp_path, hourly([0])) / name).write_text(text)
    done = cli("report", tmp_path)
    assert done.status == 2 and cause in done.err


def test_a_folder_without_results_is_not_made(cli, tmp_path):
    assert "has no seconds.csv" in cli("report", tmp_path / "absent").err
    assert not (tmp_path / "absent").exists()
