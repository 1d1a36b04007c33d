import pytest

from whosthat.records import read_record


def test_two_processes_make_one_run_that_scores_like_one_process(project):
    single = read_record(project.workspace.run("swift"))
    with project.editing_params() as params:
        params["train"]["swift"]["processes"] = 2
    output = project.run("dvc", "repro", "train@swift")
    assert output.count("epoch 4/4") == 1

    (run,) = (run for run in project.runs("swift") if run.data.params["processes"] == "2")
    assert run.info.status == "FINISHED"
    double = read_record(project.workspace.run("swift"))
    assert double.artifacts != single.artifacts
    # 24 validation images: each is worth four points.
    familiar = single.validation["familiar-moderate"]
    assert double.validation["familiar-moderate"] == pytest.approx(familiar, abs=0.13)
    loss = single.history[-1]["train/loss"]
    assert double.history[-1]["train/loss"] == pytest.approx(loss, rel=0.15)
