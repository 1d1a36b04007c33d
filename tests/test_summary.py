"""What `whosthat run` and the reports show of a study with many runs."""

import pandas as pd

from whosthat.pipeline.reproduce import _print_results
from whosthat.report.results import colour_of
from whosthat.storage import write_json
from whosthat.workspace import Workspace


def test_every_score_of_eleven_runs_fits_in_80_columns(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    study, runs = Workspace(tmp_path), [f"scout-{number}" for number in range(11)]
    pairs = [(run, test) for run in runs for test in ("familiar-nightmare", "withheld-far")]
    board = pd.DataFrame(pairs, columns=["run", "test"]).assign(macro_top1=lambda t: t.index / 21)
    study.result("").mkdir()
    board.to_csv(study.result("leaderboard.csv"))
    write_json(study.result("selection.json"), {"ranking": [{"run": run} for run in runs]})
    _print_results(study)
    words = capsys.readouterr().out.split()
    assert sorted(w for w in words if "%" in w) == sorted(board["macro_top1"].map("{:.1%}".format))
    assert {*board["run"], *board["test"]} <= set(words)


def test_twenty_runs_have_twenty_colours():
    assert len({colour_of(place) for place in range(20)}) == 20
