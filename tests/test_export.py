import csv

from results_folders import MONDAY, Recording, scores_of, write_folder

from passerby.detection.folder import Manifest
from passerby.detection.results import FileRow, Origin, writing_results

TWO_EVENTS = [0.1, 0.6, 0.9, 0.1, 0.1, 0.1, 0.7]


def test_labels_for_audacity_and_raven(cli, tmp_path):
    recordings = [Recording(TWO_EVENTS, file="north/a.wav"), Recording([0.1], file="north/quiet.wav")]
    done = cli("export", write_folder(tmp_path, recordings))
    audacity, raven = tmp_path / "audacity/north/a.txt", tmp_path / "raven/north/a.Table.1.selections.txt"
    assert done.out.splitlines() == [str(audacity), str(raven)]
    assert (
        audacity.read_text() == "1.000000\t3.000000\tpedestrian 0.90\n6.000000\t7.000000\tpedestrian 0.70\n"
    )
    rows = csv.DictReader(raven.read_text().splitlines(), delimiter="\t")
    spans = [(row["Selection"], row["Begin Time (s)"], row["End Time (s)"]) for row in rows]
    assert spans == [("1", "1.0", "3.0"), ("2", "6.0", "7.0")]


def test_an_event_across_two_files_is_labelled_in_both(cli, tmp_path):
    with writing_results(tmp_path, Manifest()) as writer:
        for at, name, p in ((0, "a.wav", [0.1, 0.1, 0.9]), (3, "b.wav", [0.8, 0.8, 0.1])):
            writer.add_seconds(Origin("north", name, 0, "one stream", at, MONDAY), scores_of(p))
            writer.add_file(FileRow(name, "north", "ok", 3))
    cli("export", tmp_path, "--format", "audacity")
    labels = [(tmp_path / f"audacity/north/{name}.txt").read_text().split("\t")[:2] for name in "ab"]
    assert labels == [["2.000000", "3.000000"], ["0.000000", "2.000000"]]
    assert not (tmp_path / "raven").exists()


def test_names_neither_collide_nor_leave_the_folder(cli, tmp_path):
    recordings = [Recording([0.9], None, "..", file) for file in ("a.wav", "A.flac", "day2/a.wav")]
    cli("export", write_folder(tmp_path / "out", recordings), "--format", "audacity")
    written = list(tmp_path.rglob("*.txt"))
    assert len({path.name.casefold() for path in written}) == 3
    assert all(path.is_relative_to(tmp_path / "out" / "audacity") for path in written)
