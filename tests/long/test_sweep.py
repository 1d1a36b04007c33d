import csv
import io

import pytest
from support.project import stages_run

pytestmark = pytest.mark.long
RATES = ["0.001", "0.002", "0.008"]


def test_a_queued_sweep_shows_in_dvc_and_in_mlflow(project):
    sweep = f"train.swift.lr={','.join(RATES)}"
    project.run("dvc", "exp", "run", "--queue", "-S", sweep, "leaderboard")
    project.run("dvc", "exp", "run", "--run-all")

    table = csv.DictReader(io.StringIO(project.run("dvc", "exp", "show", "--csv")))
    shown = {row["train.swift.lr"]: row for row in table if row["Experiment"]}
    runs = {run.data.params["lr"]: run for run in project.runs("swift")}
    assert sorted(shown) == RATES
    assert len(project.runs("swift")) == 4
    for rate, row in shown.items():
        assert runs[rate].data.tags["dvc.exp"] == row["Experiment"]
        score = runs[rate].data.metrics["test/withheld-clean/macro_top1"]
        assert score == float(row["results/metrics/swift.json:withheld-clean"])
        artifacts = {each.path for each in project.mlflow().list_artifacts(runs[rate].info.run_id)}
        assert {"checkpoint.safetensors", "mistakes.html", "plots", "scores.csv"} < artifacts


def test_a_queued_experiment_runs_its_own_code_and_leaves_the_release(project):
    before, scout = project.released().version, project / "src/whosthat/models/scout.py"
    scout.write_text(scout.read_text().replace("256, 16.0", "256, 12.0"))
    project.run("dvc", "exp", "run", "--queue", "--name", "cooler")
    project.run("git", "checkout", "src")
    project.run("dvc", "exp", "run", "--run-all")
    assert len(project.runs("scout")) == 2 and project.released().version == before
    project.run("dvc", "exp", "apply", "cooler")
    assert not stages_run(project.run("dvc", "repro"))
    assert project.released().version != before
