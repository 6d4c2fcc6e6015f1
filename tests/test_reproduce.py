import numpy as np
import polars as pl
import pytest
from labelled import people_pattern, write_audio, write_location, write_rows

from passerby.evaluation.evaluate import evaluate

TABLES = ["table1", "table2", "table3", "table4", "table5", "rms", "statistics", "figure2", "figure3"]
SECONDS = 300


def write_fsd50k(root):
    mids = ["/m/09x0r", "/m/0k4j", "/m/03m5k"]  # Speech, Car and Harp
    rows = [[n, "x", mids[n % 3]] for n in range(30)]
    write_rows(root / "FSD50K.ground_truth/dev.csv", [["fname", "labels", "mids"], *rows])
    for n in range(30):
        write_audio(root / f"FSD50K.dev_audio/{n}.wav", [n % 3 == 0], n)
    return root


def test_the_three_folders_give_every_table_and_a_second_run_resumes(cli, tmp_path):
    write_location(tmp_path / "a", people_pattern(SECONDS, 1), "Session_5242023", "Cadell", seed=1)
    traffic = {"vehicle": np.arange(SECONDS) % 20 == 3, "bus": np.arange(SECONDS) == 7}
    write_location(tmp_path / "b", people_pattern(SECONDS, 2), seed=2, cuts=[100], **traffic)
    folders = (
        "--asped-a",
        tmp_path / "a",
        "--asped-b",
        tmp_path / "b",
        "--fsd50k",
        write_fsd50k(tmp_path / "f"),
    )
    out = tmp_path / "out"
    command = (
        "reproduce",
        "-o",
        out,
        *folders,
        "--encoder",
        "built-in",
        "--epochs",
        1,
        "--seed",
        0,
        "--seed",
        1,
    )

    first = cli(*command)

    assert (first.status, "simulated" in first.out) == (0, False), first.err
    tables = {name: pl.read_csv(out / f"{name}.csv") for name in TABLES}
    for name in TABLES[:6]:
        assert {"paper", "default", "built-in"} <= set(tables[name]["model"])
    assert tables["table1"].filter(model="paper")["published"].to_list() == [71.74, 66.48, 64.77, 69.15]
    assert tables["table2"].filter(model="paper")["published"].to_list() == [65.16, 67.87, 67.49, 71.01]
    assert tables["table3"].filter(model="paper")["category", "published"].rows() == [
        ("Car", 0.69),
        ("Car", 0.62),
    ]
    assert [set(tables[name]["category"]) for name in ("table4", "table5")] == [{"Speech"}, {"Car", "Harp"}]
    # `evaluate` finds the test seconds from the model's own memory, and decodes them afresh.
    models = sorted(out.glob("models/paper-v.b-*.onnx"))
    scores = [100 * evaluate(model, tmp_path / "b").score("auc").value for model in models]
    cell = pl.read_csv(out / "auc.csv").filter(model="paper", trained_on="v.b", tested_on="v.b")
    assert cell["value", "seed_sd"].row(0) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)), abs=1)

    models[0].unlink()
    second = cli(*command)
    assert (second.out, second.err.count("Training the")) == (first.out, 1)


def test_a_tiny_simulation_says_so_on_every_table(shared, cli, tmp_path):
    sounds, weights = shared / "sounds", shared / "weights"

    result = cli(
        "reproduce", "--simulated", "--quick", "--sounds", sounds, "--weights", weights, "-o", tmp_path
    )

    assert result.status == 0, result.err
    for name in [*TABLES, "auc", "findings", "metrics"]:
        assert set(pl.read_csv(tmp_path / f"{name}.csv")["simulated"]) == {True}, name
    page = (tmp_path / "results.html").read_text(encoding="utf-8")
    assert page.count("(simulated)</h3>") == page.count("<table>") == 9
    assert set(pl.read_csv(tmp_path / "table1.csv")["tested_on"]) == {"courtyard", "roadside"}
    assert "Walk, footsteps" in pl.read_csv(tmp_path / "table4.csv")["category"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "Give either"),
        (["--simulated", "--asped-a", "a"], "Give either"),
        (["--simulated", "--weights", "nowhere"], "passerby download yamnet"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(cli, tmp_path, options, said):
    result = cli("reproduce", "-o", tmp_path, *options)
    assert (result.status, said in result.err, list(tmp_path.iterdir())) == (2, True, [])
