"""`whosthat run` forks its stages from one process. They must behave as under `dvc repro`."""

import os
import shutil
import signal
import sys
from functools import partial

import psutil
import pytest
from support.project import kill_tree, stages_run

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or bool(shutil.which("nvidia-smi")), reason="stages are not forked"
)


def training(project):
    """A `whosthat run` in the middle of a long training, and its descendants."""
    with project.editing_params() as params:
        params["train"]["swift"]["epochs"] = 10_000
    # A shell's background jobs ignore Ctrl-C, and pass that on.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = project.start("whosthat", "run", start_new_session=True, preexec_fn=heeding)
    assert any("swift: epoch 1/" in line for line in process.stdout)
    return process, psutil.Process(process.pid).children(recursive=True)


@pytest.fixture
def forking(project):
    return project.use_own_code()


def test_a_fork_gave_the_same_bytes_and_a_users_stage_keeps_its_shell(forking, finished):
    forking.run("dvc", "repro", "--force", "--single-item", "train@swift")
    assert forking.locked_hashes() == finished.locked_hashes()
    forking.run("dvc", "stage", "add", "--name", "mine", "echo $DVC_STAGE > mine.txt")
    assert stages_run(forking.run("whosthat", "run")) == {"mine"}
    assert (forking / "mine.txt").read_text() == "mine\n"


def test_a_fork_that_fails_stops_the_run_with_its_message(forking):
    with forking.editing_params() as params:
        params["train"]["swift"]["lr"] = 1e30
    output = forking.fail("whosthat", "run")
    assert "Try a lower `lr`" in output and "exited with 1" in output


@pytest.mark.long
@pytest.mark.parametrize("ending", ["Ctrl-C", "kill"])
def test_no_process_outlives_the_run(forking, ending):
    process, family = training(forking)
    try:
        assert not any("whosthat.stages" in member.cmdline() for member in family)
        if ending == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[0]  # each holds the pipe open
        assert process.returncode != 0
    finally:
        kill_tree(process)
    statuses = sorted(run.info.status for run in forking.runs("swift"))
    assert statuses == ["FINISHED", "RUNNING" if ending == "kill" else "KILLED"]
