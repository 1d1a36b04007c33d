"""What `whosthat run` and the reports show of a study with many runs."""

import pandas as pd

from whosthat.pipeline import progress
from whosthat.pipeline.reproduce import _print_scores
from whosthat.report.charts import as_html, colour_of, scores_chart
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
    _print_scores(study)
    words = capsys.readouterr().out.split()
    assert sorted(w for w in words if "%" in w) == sorted(board["macro_top1"].map("{:.1%}".format))
    assert {*board["run"], *board["test"]} <= set(words)


def test_twenty_runs_have_twenty_colours():
    assert len({colour_of(place) for place in range(20)}) == 20


def test_no_chart_is_empty_or_a_single_score():
    board = pd.DataFrame({"run": ["a", "b"], "test": "unseen", "macro_top1": 0.5})
    board = board.assign(ci_low=0.4, ci_high=0.6)
    counts = [as_html(scores_chart(board, runs)).count("<img") for runs in (["a"], ["a", "b"])]
    assert counts == [0, 1]


def test_time_left_follows_the_pace_and_leaves_out_skipped_stages(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS", {"a": 60, "b": 600, "c": 200})
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 0, 180]).__next__)
    run = progress.Progress(["a", "b", "c"], True)
    assert run.start("a") == "[1/3] a: up to 15 min left"
    run.skip("b")
    assert run.start("c") == "[3/3] c: up to 7 min left"
