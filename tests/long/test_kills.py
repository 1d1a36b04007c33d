"""SIGKILL at random moments of training."""

import random
import re
import shutil
import time

import psutil
import pytest
from support.project import kill_tree

pytestmark = pytest.mark.long
EPOCHS = 10
REPRO = ["dvc", "repro", "--no-run-cache", "train@swift"]


def epochs_in(output):
    return [int(epoch) for epoch in re.findall(r"swift: epoch (\d+)/", output)]


def start_until(project, text):
    process, seen = project.start(*REPRO), ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, seen
        seen += line
    return process, seen


def undisturbed(project, **changes):
    """The weights, and how long the epochs after the first took."""
    with project.editing_params() as params:
        params["train"]["swift"].update(epochs=EPOCHS, **changes)
    process, _ = start_until(project, "epoch 1/")
    started = time.monotonic()
    assert any(f"epoch {EPOCHS}/" in line for line in process.stdout)
    seconds = time.monotonic() - started
    process.communicate()
    assert process.returncode == 0
    return project.locked_hashes()["models/runs/swift/record.json"], seconds


def test_twenty_kills_each_resume_to_the_same_weights(project, tmp_path):
    reference = project.copy(tmp_path / "reference")
    expected, seconds = undisturbed(reference)
    shutil.copy(reference / "params.yaml", project / "params.yaml")
    rng = random.Random(0)
    for trial in range(20):
        victim = project.copy(tmp_path / "victim")
        process, seen = start_until(victim, "epoch 1/")
        time.sleep(rng.uniform(0, seconds))
        if trial % 2:
            kill_tree(process)
        else:  # only the trainer, as the kernel would when memory runs out
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        announced = max(epochs_in(seen + process.communicate()[0]))
        assert process.returncode != 0

        output = victim.run(*REPRO)
        resumed = int(re.search(r"resuming after epoch (\d+)", output)[1])
        assert resumed in (announced, announced + 1)  # an epoch is saved before it is announced
        assert epochs_in(output) == list(range(resumed + 1, EPOCHS + 1))
        assert victim.locked_hashes()["models/runs/swift/record.json"] == expected
        assert [run.info.status for run in victim.runs("swift")] == ["FINISHED"] * 2
        shutil.rmtree(victim.root)


def test_state_left_by_other_parameters_is_not_resumed(project):
    with project.editing_params() as params:
        params["train"]["swift"]["epochs"] = EPOCHS
    kill_tree(start_until(project, "epoch 2/")[0])
    with project.editing_params() as params:
        params["train"]["swift"]["weight_decay"] = 0.01
    assert epochs_in(project.run(*REPRO)) == list(range(1, EPOCHS + 1))
    assert sorted(run.info.status for run in project.runs("swift")) == ["FINISHED"] * 2 + ["KILLED"]


def test_a_distributed_run_resumes_even_if_only_dvc_was_killed(project, tmp_path):
    reference = project.copy(tmp_path / "reference")
    expected, _ = undisturbed(reference, processes=2)
    shutil.copy(reference / "params.yaml", project / "params.yaml")
    process, _ = start_until(project, "epoch 2/")
    process.kill()
    assert EPOCHS not in epochs_in(process.communicate()[0])  # the workers did not carry on
    assert "resuming after epoch" in project.run(*REPRO)
    assert project.locked_hashes()["models/runs/swift/record.json"] == expected
