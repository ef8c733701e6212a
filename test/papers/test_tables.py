import numpy as np
import pytest

from sct_ros.bundle.manifest import Architecture
from sct_ros.cli.main import main
from sct_ros.papers.measures import chamfer
from sct_ros.papers.tables import every_table
from sct_ros.storage import convert
from sct_ros.training.checkpoint import load_checkpoint


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Rods and plates in ModelNet's arrays."""
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for split, count in (("train", 68), ("test", 20)):
        labels = np.arange(count) % 2
        points = rng.exponential(size=(count, 256, 3)) * np.array([[1, 0.1, 0.05], [1, 0.7, 0.05]])[labels, None]
        np.savez(folder / f"{split}.npz", points=points, labels=labels, classes=["rod", "plate"])
    return folder


def test_a_table_is_trained_once_and_printed_beside_the_paper(shapes, tmp_path, capsys):
    command = ["reproduce", "canonicalizers", "--data", str(shapes), "--out", str(tmp_path), "--epochs", "100"]
    assert main([*command, "--rows", "cat"]) == 0
    first = capsys.readouterr()
    name, upright, rotated, both = (cell.strip() for cell in first.out.splitlines()[-1].strip("|").split("|"))
    assert (name, rotated, both) == ("CAT", f"{upright} (88.8)", upright)
    assert float(upright) > 75
    assert "100 epochs, width 16, 256 points" in first.out
    assert len(list(tmp_path.glob("*/*/*.sct"))) == 1
    assert main([*command, "--rows", "CAT"]) == 0
    assert capsys.readouterr() == (first.out, "")


def test_a_row_without_its_data_says_so_and_a_wrong_name_gets_the_nearest(shapes, tmp_path, capsys):
    options = ["--data", str(shapes), "--out", str(tmp_path), "--epochs", "1"]
    assert main(["reproduce", "alignment", *options, "--rows", "CAT", "RTN on ShapeNetPart"]) == 0
    assert "| RTN on ShapeNetPart | not run (0.21 / 0.08) |" in capsys.readouterr().out
    assert main(["reproduce", "sct-scanobjectnn", *options]) != 0
    assert "https://" in capsys.readouterr().err
    assert main(["reproduce", "lamda", *options]) != 0
    assert "Did you mean 'lambda'" in capsys.readouterr().err


def test_rtn_trains_first_and_then_stays_and_a_run_in_pieces_ends_as_a_whole_one(shapes, tmp_path, capsys):
    def reproduce(out, *options):
        command = ["reproduce", "branches", "--rows", "global", "--epochs", "2", "--data", str(shapes)]
        status = main([*command, "--out", str(tmp_path / out), *options])
        (path,) = (tmp_path / out).glob("*/*/checkpoint.pt")
        return status, load_checkpoint(path).states[0]

    def changed(before, after):
        return {name.split(".")[1] for name in before if not before[name].equal(after[name])}

    statuses, weights = zip(*(reproduce("pieces", "--minutes", "1e-9") for _ in range(4)), strict=True)
    assert [bool(status) for status in statuses] == [True, True, True, False]
    assert "out of time at step 3 of 4" in capsys.readouterr().err
    assert list(map(changed, weights, weights[1:])) == [{"aligner"}, {"backbone"}, {"backbone"}]
    assert not changed(weights[-1], reproduce("whole")[1])


def test_all_goes_past_the_tables_whose_data_is_missing(shapes, tmp_path, capsys, monkeypatch):
    tables = {name: every_table()[name] for name in ("cars", "sct-scanobjectnn")}
    monkeypatch.setattr("sct_ros.cli.papers.every_table", lambda: tables)
    assert main(["reproduce", "all", "--data", str(shapes), "--out", str(tmp_path)]) == 0
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == list(tables)


def test_every_row_is_a_valid_architecture_and_cites_columns_that_exist():
    for table in every_table().values():
        assert set(table.budgets) == {"paper", "small"}
        for row in table.rows.values():
            assert set(row.paper) <= set(table.columns)
            convert({"labels": ["background"]} | table.architecture | row.architecture, Architecture, table.title)


def test_chamfer_distance_worked_by_hand():
    assert chamfer(np.array([[0, 0, 0]]), np.array([[1, 0, 0], [0, 3, 0]])) == (1 + 2) / 2
