"""The whole pipeline on generated shapes, with the real DVC, Great Expectations and MLflow."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support.project import stages_run
from support.servers import browser_page

from whosthat.config.params import load_params
from whosthat.config.results import BenchmarkSettings
from whosthat.data.dataset import Dataset
from whosthat.deploy.benchmark import _int8_accuracy, benchmark, int8_verdict
from whosthat.records import read_record

TIERS = ["moderate", "hard", "nightmare"]
TESTS = [f"{question}-{tier}" for question in ("familiar", "withheld") for tier in TIERS]
TESTS += ["withheld-clean", "withheld-far"]


def test_the_run_ends_with_a_leaderboard_and_directions(finished):
    ending = (finished.root.parent / "run.log").read_text().split("Macro top-1")[1]
    assert re.search(r"withheld-clean +[\d.]+% +[\d.]+%", ending)
    for place in ("results/report.html", "models/silhouette.onnx", "whosthat ui"):
        assert place in ending
    assert ending.endswith("Try:    whosthat serve\n")


def test_the_run_counts_its_stages_and_the_time_left(finished):
    log = (finished.root.parent / "run.log").read_text()
    steps = re.findall(r"\[(\d+)/(\d+)\] (\S+): up to \d+ min left\nRunning stage '\3'", log)
    assert [(int(done), int(of)) for done, of, _ in steps] == [
        (done + 1, len(steps)) for done in range(log.count("Running stage"))
    ]


def test_the_report_opens_with_the_winner_its_lead_leaks_and_the_file(finished):
    first, second, _ = json.loads((finished / "results/selection.json").read_text())["ranking"]
    opening = (finished / "results/report.html").read_text().partition("<h2")[0]
    lead = 100 * (first["validation"] - second["validation"])
    assert f"<b>{first['run']}</b>" in opening
    assert f"{lead:.1f} points ahead of {second['run']}" in opening
    assert "nor is a near duplicate" in opening and "models/silhouette.onnx" in opening
    assert "IoU" not in opening.partition("</style>")[2]


def test_the_leaderboard_follows_from_the_predictions(finished):
    board = pd.read_csv(finished / "results/leaderboard.csv")
    columns = "run model seed test images classes macro_top1 macro_top5 top1 ci_low ci_high"
    assert " ".join(board.columns) == columns
    board = board.set_index(["run", "test"])
    for run in ("template", "swift", "scout"):
        assert board.loc[run].index.tolist() == TESTS
        clean = pd.read_parquet(finished.workspace.predictions(run)).query("tier == 'clean'")
        macro = (clean["guess_1"] == clean["label"]).groupby(clean["label"]).mean().mean()
        assert board.loc[(run, "withheld-clean"), "macro_top1"] == pytest.approx(macro, abs=1e-5)
        assert board.loc[(run, "familiar-moderate"), "macro_top1"] > 0.6  # chance is 0.08


def test_the_exported_files_work_with_onnx_runtime_alone(finished):
    dataset = Dataset(finished.workspace)
    rows = dataset.sets("test")["withheld-clean"]
    guesses = {}
    for file, saw_tests in [("silhouette-holdout.onnx", False), ("silhouette.onnx", True)]:
        content = (finished / "models" / file).read_bytes()
        assert b"site-packages" not in content
        assert bytes(finished.root) not in content
        session = onnxruntime.InferenceSession(content)  # from bytes, so no second file can help
        card = json.loads(session.get_modelmeta().custom_metadata_map["whosthat"])
        assert (card["data_digest"], card["trained_on_tests"]) == (dataset.digest, saw_tests)
        scaling = card["preprocessing"]
        inputs = (dataset.pixels(rows)[:, None] - scaling["mean"]) / scaling["std"]
        (logits,) = session.run(None, {"pixels": inputs.astype(np.float32)})
        guesses[saw_tests] = [card["labels"][index] for index in logits.argmax(axis=1)]
    winner = read_record(finished / "models/selected").name
    recorded = pd.read_parquet(finished.workspace.predictions(winner)).query("tier == 'clean'")
    assert guesses[False] == recorded["guess_1"].tolist()
    assert np.mean(dataset.images["label"].iloc[rows] == guesses[True]) > 0.9


def test_the_winner_is_the_best_on_validation_data(finished):
    scores = {
        n: sum(read_record(finished.workspace.run(n)).validation.values())
        for n in ("scout", "swift", "template")
    }
    selected, refit = (read_record(finished / "models" / name) for name in ("selected", "refit"))
    assert scores[selected.name] == max(scores.values())
    assert selected.name == "scout" and selected.recipe.templates  # the model that ships
    assert refit.recipe == selected.recipe
    assert refit.training_images > selected.training_images


@pytest.mark.parametrize("model", ["scout", "swift"])
def test_latency_is_measured_for_both_runtimes_and_batch_sizes(finished, model):
    latency = pd.read_csv(finished / "results/latency.csv").query("model == @model")
    columns = "model runtime precision batch threads p50_ms p95_ms images_per_s megabytes top1"
    assert " ".join(latency.columns) == columns
    full = latency[latency["precision"] == "fp32"]
    assert sorted(zip(full["runtime"], full["batch"], strict=True)) == [
        (runtime, batch) for runtime in ("onnxruntime", "torch") for batch in (1, 16)
    ]
    assert full["top1"].nunique() == 1
    assert full["megabytes"].min() == pytest.approx(full["megabytes"].max(), rel=0.05)
    kept = (
        pd.read_csv(finished / "results/int8.csv").set_index("model").at[model, "verdict"] == "kept"
    )
    assert (finished / f"models/benchmark/{model}.int8.onnx").exists() == kept
    assert ("int8" in set(latency["precision"])) == kept


@pytest.mark.parametrize(
    ("speedup", "score", "is_accurate", "verdict"),
    [
        (2, 0.9, True, "kept"),
        (2, 0.9, False, "less accurate"),
        (1, 0.9, True, "not faster"),
        (2, 0.002, True, "too weak a model to judge"),
    ],
)
def test_int8_must_be_both_faster_and_accurate(speedup, score, is_accurate, verdict):
    limits = BenchmarkSettings(batches=[1], seconds=1, int8_max_loss=0.005, int8_min_speedup=1.1)
    assert int8_verdict(speedup, score, is_accurate, limits) == verdict


@pytest.mark.parametrize(("loss", "kept"), [(0.004, True), (0.005, False), (-0.01, True)])
def test_int8_must_lose_less_than_the_limit_on_its_worst_set(dataset, monkeypatch, loss, kept):
    monkeypatch.setattr("whosthat.deploy.benchmark._score", lambda *_: 0)
    record = SimpleNamespace(validation={"familiar-moderate": -1, "withheld-clean": loss})
    run = SimpleNamespace(record=record, dataset=dataset)
    assert _int8_accuracy(None, run, 0.005) == {"loss": loss, "kept": kept}


def test_the_benchmark_does_not_contradict_the_release_about_8_bit_weights(project):
    summary = json.loads((path := project / "results/release.json").read_text())
    summary["holdout"]["int8"] = {"loss": 0.123, "kept": True}  # far above the benchmark's limit
    path.write_text(json.dumps(summary))
    benchmark(project.workspace, load_params(project.workspace.params))
    verdicts = pd.read_csv(project / "results/int8.csv", index_col="run")
    winner = verdicts.loc[summary["holdout"]["run"]]
    assert winner["validation_loss"] == 0.123 and winner["verdict"] != "less accurate"
    assert list(verdicts["validation_loss"]).count(0.123) == 1


def test_the_report_needs_nothing_outside_itself(finished):
    page = (finished / "results/report.html").read_text()
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) > 50
    assert all(link.startswith(("data:", "#")) for link in links)
    assert "<script" not in page
    assert "animated/female/1.gif" in page


def test_no_process_tried_to_reach_another_machine(finished, tmp_path):
    log = finished.root.parent / "network.log"
    assert not log.exists(), log.read_text()

    # The guard does notice: it stops this look-up before anything is sent.
    probe = ["env", "PYTHONPATH=src", f"NETWORK_LOG={tmp_path}/log", "python", "-c"]
    finished.attempt(*probe, "import sys; sys.audit('socket.getaddrinfo', 'example.invalid')")
    assert "example.invalid" in (tmp_path / "log").read_text()


def test_dvc_commands_work_and_a_second_repro_runs_nothing(project):
    assert project.run("git", "status", "--porcelain") == ""
    (project / "src/whosthat/.workspace.py.swp").write_text("open in an editor")
    assert "up to date" in project.run("dvc", "repro")
    assert "train@swift" in project.run("dvc", "dag", "--dot")
    assert re.search(r"(?s)withheld-clean.*\n.*swift.json", project.run("dvc", "metrics", "show"))
    assert "WARNING" not in project.run("dvc", "plots", "show")
    assert "Validation accuracy" in (project / "dvc_plots/index.html").read_text()


def test_a_report_change_reruns_only_the_report_and_notes_stay_text(project):
    template = project / "src/whosthat/report/silhouette.html"
    template.write_text(template.read_text().replace("Credits", "Thanks"))
    with project.editing_params() as params:
        params["report"]["notes"] = {"swift": "<i>new</i>"}
    assert stages_run(project.run("dvc", "repro")) == {"report"}
    assert "&lt;i&gt;new" in (project / "results/report.html").read_text()


def test_a_noise_change_makes_training_stale(project):
    with project.editing_params() as params:
        params["noise"]["seed"] = 1
    assert stages_run(project.run("dvc", "repro", "split")) == {"noise", "split"}
    assert {"validate", "train@swift"} <= json.loads(project.run("dvc", "status", "--json")).keys()


def test_a_new_learning_rate_reruns_only_what_follows_and_the_old_commit_comes_back(project):
    before = project.locked_hashes()
    old_model = (project / "models/runs/swift/checkpoint.safetensors").read_bytes()
    rerun = stages_run(project.run("dvc", "exp", "run", "-S", "train.swift.lr=0.002"))
    needed = {"train@swift", "evaluate@swift", "leaderboard", "select", "benchmark", "report"}
    assert needed <= rerun <= needed | {"refit", "release"}
    assert {run.data.params["lr"] for run in project.runs("swift")} == {"0.004", "0.002"}

    project.commit("Lower the learning rate")
    project.run("git", "checkout", "--quiet", "HEAD~1")
    project.run("dvc", "checkout")
    assert project.locked_hashes() == before
    assert (project / "models/runs/swift/checkpoint.safetensors").read_bytes() == old_model
    assert "up to date" in project.run("dvc", "status")


def is_mine(path):
    return path.is_file() and bool({"notes", "backup"} & {path.stem, path.parent.name})


def test_removing_the_winner_removes_only_its_files_and_releases_the_next_best(project):
    winner = read_record(project / "models/selected").name
    second = json.loads((project / "results/selection.json").read_text())["ranking"][1]["run"]
    with project.editing_params() as params:
        del params["train"][winner]
    shutil.copytree(project.workspace.run(winner), project.workspace.run("backup"))
    shutil.copy(project.workspace.scores(winner), project.workspace.scores("backup"))
    shutil.copy(project.workspace.predictions(winner), project.workspace.predictions("backup"))
    folders = "results results/scores results/predictions results/metrics models models/runs"
    folders += " models/runs/swift models/selected models/refit .fingerprints"
    for folder in folders.split():
        for name in ("notes.md", "notes.json", "notes.parquet"):
            (project / folder / name).write_text("[]")
    mine = {p: p.read_bytes() for p in project.root.glob("[rm.]*/**/*") if is_mine(p)}
    assert len(mine) == 34
    output = project.run("dvc", "repro", "release", "leaderboard")
    assert stages_run(output) == {"select", "leaderboard", "refit", "release", "evaluate@swift"}
    assert {path: path.read_bytes() for path in mine} == mine and "Warning" not in output
    assert set(pd.read_csv(project / "results/leaderboard.csv")["run"]) == {"template", "swift"}
    assert not [*project.root.glob(f"*/runs/{winner}"), *project.root.glob(f"results/*/{winner}.*")]

    refit = read_record(project / "models/refit")
    assert len(refit.history) == read_record(project / "models/selected").selected_epoch
    assert refit.validation == {}
    version = project.mlflow().get_model_version_by_alias("whosthat-silhouette", "released")
    assert version.run_id == project.runs(f"{second}-refit")[0].info.run_id


def test_commands_explain_themselves_outside_a_repository(fresh, tmp_path):
    assert "not a whosthat repository" in fresh.fail("whosthat", "run", folder=tmp_path)
    assert "no study `nope`" in fresh.fail("whosthat", "run", "nope")


def test_the_report_fits_a_phone_with_charts_that_can_be_read(finished):
    with browser_page() as page:
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto((finished / "results/report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        scales = page.locator(".charts img").evaluate_all(
            "x => x.map(i => i.width / i.naturalWidth)"
        )
    assert len(scales) == 6 and min(scales) * 150 / 72 * 10 > 10  # pixels of 10-point text
