"""When each second was recorded, and which files make one stream."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from recordings import RATE, bext, comment, guano, street, wave, write

import passerby
from passerby.audio.start_time import find_start

LOCAL, UTC = "2023-07-26T16:20:00", "2023-07-26T16:20:00+00:00"


def times(audio, *rate, **options):
    return passerby.detect(audio, *rate, **options)["time"].to_list()


def moth(zone, when="16:20:00 26/07/2023"):
    return comment(
        f"Recorded at {when} {zone} by AudioMoth 24E144085F256163 at medium gain while battery was 4.2V."
    )


@pytest.mark.parametrize(
    ("name", "notes", "start", "source"),
    [
        ("a.wav", bext("2023-07-26", "16:20:00"), LOCAL, "bext"),
        ("a.wav", bext("2023:07:26", "16-20-00"), LOCAL, "bext"),
        ("a.wav", bext("2023/07/26", "16.20.00"), LOCAL, "bext"),
        ("20230726_162000.WAV", moth("(UTC-4)"), f"{LOCAL}-04:00", "audiomoth"),
        ("a.WAV", moth("(UTC+5:30)"), f"{LOCAL}+05:30", "audiomoth"),
        ("a.WAV", moth("(UTC)"), UTC, "audiomoth"),
        ("a.WAV", moth(""), UTC, "audiomoth"),
        ("a.WAV", moth("(Mars)"), LOCAL, "audiomoth"),
        ("a.wav", guano(f"Make: Wildlife Acoustics\nTimestamp: {LOCAL}+02:00"), f"{LOCAL}+02:00", "guano"),
        (
            "a.wav",
            guano("Loc Position: nowhere\r\nTimestamp:2023-07-26 16:20:00-4:00\r\n"),
            f"{LOCAL}-04:00",
            "guano",
        ),
        ("SMM01_20230726_162000.wav", guano("Timestamp: soon"), LOCAL, "name"),
        ("SMM01_20230726_162000.wav", bext("0000-00-00", "00:00:00"), LOCAL, "name"),
        ("20230726_162000.WAV", b"", UTC, "name"),
        ("24E144085F256163_20230726_162000.WAV", b"", UTC, "name"),
        ("64C147B0.WAV", b"", UTC, "name"),
        ("S4A09999_0+1_20230726$162000.wav", b"", LOCAL, "name"),
        ("20230726T162000-0400_REC.wav", b"", f"{LOCAL}-04:00", "name"),
        ("2023-07-26-birdnet-16:20:00.wav", b"", LOCAL, "name"),
        ("Recording 2023-07-26 16.20.00.wav", b"", LOCAL, "name"),
        ("rec 2023-07-26 04-20-00 PM.wav", b"", LOCAL, "name"),
        ("26-07-2023_16-20-00.wav", b"", LOCAL, "name"),
        ("ZOOM0001.WAV", b"", None, None),
    ],
)
def test_the_start_that_a_file_gives(tmp_path, detect, name, notes, start, source):
    results = detect(wave(tmp_path / name, before=notes))
    assert (results.files[0]["start"], results.files[0]["start_source"]) == (start, source)
    assert results.seconds["time"][0] == start


@pytest.mark.parametrize("name", ["230726_0001.wav", "05-07-2023_162000.wav", "230726_162000.wav"])
def test_a_name_that_could_mean_two_things_is_left_empty(tmp_path, detect, name):
    row = detect(wave(tmp_path / name)).files[0]
    assert (row["status"], row["start"]) == ("ok", None)
    assert "--start" in row["problem"]


def test_a_triggered_file_says_how_to_expand_it(tmp_path, detect):
    results = detect(wave(tmp_path / "20230726_162000T.WAV"))
    assert results.status == 1 and "Expand" in results.files[0]["problem"]


def test_zone_and_shift(tmp_path, detect):
    utc, local = wave(tmp_path / "a/20230726_162000.WAV"), wave(tmp_path / "b/SMM01_20230726_162000.wav")
    assert times(utc, tz="Europe/Paris")[0] == "2023-07-26T18:20:00+02:00"
    assert times(local, tz="Europe/Paris")[0] == f"{LOCAL}+02:00"
    assert times(local, shift=timedelta(days=1))[0] == "2023-07-27T16:20:00"
    assert detect(local, "--shift", "-1h").seconds["time"][0] == "2023-07-26T15:20:00"
    assert times(street(2), RATE, start="2024-01-01 23:59:59") == [
        "2024-01-01T23:59:59",
        "2024-01-02T00:00:00",
    ]


@pytest.mark.parametrize(
    "option", [("--tz", "Narnia"), ("--start", "soon"), ("--shift", "x"), ("--bin", "0")]
)
def test_a_wrong_option_is_one_sentence(tmp_path, detect, option):
    results = detect(wave(tmp_path / "a.wav"), *option)
    assert (results.status, len(results.err.splitlines())) == (2, 1)


def test_both_clock_changes(tmp_path):
    path = wave(tmp_path / "a.wav")
    spring = times(path, start="2024-03-31 01:59:59", tz="Europe/Paris")
    autumn = times(path, start="2024-10-27T02:59:59+02:00", tz="Europe/Paris")
    assert spring == ["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00"]
    assert autumn == ["2024-10-27T02:59:59+02:00", "2024-10-27T02:00:00+01:00"]


def test_a_recorder_that_ignores_summer_time(tmp_path):
    for name in ("025958", "030000"):
        wave(tmp_path / f"SMM01_20241027_{name}.wav")
    wave(tmp_path / "SMM01_20241027_015958.wav", street(3600), rate=RATE)
    with pytest.warns(UserWarning, match="did not follow"):
        assert times(tmp_path, tz="Europe/Paris")[-1] == "2024-10-27T02:00:01+01:00"


def test_a_hundred_short_files_make_one_stream_without_drift(tmp_path):
    whole = street(150, 44_100)
    for index, part in enumerate(np.split(whole, 100)):
        write(tmp_path / f"{index + 1}.wav", part, 44_100, "FLOAT")
    table = passerby.detect(tmp_path, start="2024-05-06 08:00")
    assert table["time"][-1] == "2024-05-06T08:02:29"
    assert table.select("file", "offset_s").rows()[:4] == [
        ("1.wav", 0),
        ("1.wav", 1),
        ("2.wav", 0),
        ("3.wav", 0),
    ]
    np.testing.assert_allclose(
        table["p_pedestrian"], passerby.detect(whole, 44_100)["p_pedestrian"], atol=1e-4
    )


def test_files_join_only_where_their_times_meet(tmp_path):
    halves = np.split(street(), 2)
    joined = passerby.detect(street(), RATE)["p_pedestrian"]
    alone = np.concatenate([passerby.detect(half, RATE)["p_pedestrian"] for half in halves])
    assert np.abs(alone - joined.to_numpy()).max() > 1e-3
    for folder, names, expected in (
        ("meeting", ("20240506_080000", "20240506_080012"), joined),
        ("apart", ("20240506_080000", "20240506_080100"), alone),
        ("undated", ("1", "2"), alone),
    ):
        for name, half in zip(names, halves, strict=True):
            write(tmp_path / folder / f"{name}.wav", half, subtype="FLOAT")
        np.testing.assert_allclose(passerby.detect(tmp_path / folder)["p_pedestrian"], expected, atol=1e-4)


def test_a_lost_file_never_shifts_the_times_after_it(tmp_path, detect):
    wave(tmp_path / "card/1.wav"), wave(tmp_path / "card/3.wav")
    (tmp_path / "card/2.wav").write_bytes(b"junk")
    rows = {row["file"]: row for row in detect(tmp_path / "card", "--start", "2024-05-06 08:00").files}
    assert (rows["1.wav"]["start"], rows["3.wav"]["start"]) == ("2024-05-06T08:00:00", None)
    assert "2.wav" in rows["3.wav"]["problem"]


def test_one_minute_in_five(tmp_path, detect):
    for minute in (0, 5, 10):
        write(tmp_path / f"card/20240506_08{minute:02}00.WAV", street(60))
    results = detect(tmp_path / "card")
    (row,) = results.table("activity").to_dicts()
    assert (row["coverage"], row["occupied_share"]) == pytest.approx((0.2, results.p.mean()), abs=1e-3)


def test_a_sites_table_sets_each_recorders_name_and_clock(tmp_path, detect):
    wave(tmp_path / "cards/a/1.wav"), wave(tmp_path / "cards/b/SMM01_20230726_162000.wav")
    (tmp_path / "sites.csv").write_text(
        "recorder,folder,start,tz,shift\nNorth,a,2024-05-06 08:00,Europe/Paris,\nSouth,b,,Asia/Tokyo,10min\n"
    )
    rows = detect(tmp_path / "cards", "--sites", tmp_path / "sites.csv").files
    assert [(row["recorder"], row["start"]) for row in rows] == [
        ("North", "2024-05-06T08:00:00+02:00"),
        ("South", "2023-07-26T16:30:00+09:00"),
    ]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2090, 1, 1)),
    st.sampled_from(["%Y%m%d_%H%M%S", "%Y-%m-%d %H.%M.%S", "%Y%m%dT%H%M%S", "%Y_%m_%d-%Hh%Mm%Ss"]),
    st.sampled_from(["rec_", "SMM01234_", "site 7 ", "S4A_0+1_"]),
    st.sampled_from(["", "_000", "_left", " (2)"]),
)
def test_any_time_in_a_name_comes_back(moment, pattern, before, after):
    assert find_start(f"{before}{moment:{pattern}}{after}.wav", {}).time == moment.replace(microsecond=0)


_PIECES = [
    "20230726",
    "162000",
    "2023-07-26",
    "16:20:60",
    "26/07/2023",
    "9999-12-31T23:59:59",
    "Recorded at ",
]
_PIECES += ["Timestamp: ", "(UTC", ")", "+", "-", "_", " ", "T", ":", ".", "99", "24", "0", "PM", "Z", "\n"]
_TEXTS = st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=12).map("".join)


@given(_TEXTS, st.dictionaries(st.sampled_from(["guano", "comment", "bext", "date"]), _TEXTS))
@example("a.wav", {"guano": "Timestamp: 2023-07-26T16:20:00+00:00:30"})
def test_no_name_or_tag_breaks_the_reader(name, tags):
    time = find_start(name, tags).time
    assert time is None or (1970 <= time.year < 2100 and (time.utcoffset() or timedelta()).seconds % 60 == 0)
