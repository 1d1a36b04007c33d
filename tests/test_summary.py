"""What `whosthat run` and the reports show of a study with many runs."""

import pandas as pd
from support.project import REPOSITORY

from whosthat.project.reproduce import _print_results
from whosthat.report.common.charts import colour_of
from whosthat.workspace.layout import Workspace


def test_every_score_of_the_silhouette_study_fits_in_80_columns(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    study = Workspace(REPOSITORY / "pipelines/silhouettes")
    _print_results(study)
    board = pd.read_csv(study.result("leaderboard.csv")).query("~run.str.contains('/')")
    words = capsys.readouterr().out.split()
    assert sorted(w for w in words if "%" in w) == sorted(board["macro_top1"].map("{:.1%}".format))
    assert {*board["run"], *board["test"]} <= set(words)


def test_twenty_runs_have_twenty_colours():
    assert len({colour_of(place) for place in range(20)}) == 20
