"""A really full file system. Mounting one needs root."""

import shutil
import subprocess

import pytest
from support.project import Project

pytestmark = pytest.mark.long


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk]).returncode:
        pytest.skip("cannot mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_the_pipeline_recovers_from_a_disk_that_fills_again_and_again(small_disk, params, finished):
    project, filler = Project.create(small_disk / "project", params), small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - 400_000))
    failures, freed = 0, 400_000
    while (outcome := project.attempt("dvc", "repro", "evaluate@swift"))[0]:
        output = outcome[1]
        assert "space" in output or "disk is full" in output, output
        assert "Traceback" not in output, output
        # Whatever DVC has recorded is right.
        if (project / "dvc.lock").exists():
            assert project.locked_hashes().items() <= finished.locked_hashes().items()
        failures, freed = failures + 1, freed * 3 // 2
        with filler.open("r+b") as stream:
            stream.truncate(max(0, filler.stat().st_size - freed))
    assert failures >= 4
    assert project.locked_hashes().items() <= finished.locked_hashes().items()
    filler.unlink()
    project.run("whosthat", "sync")
    assert [run.info.status for run in project.runs()] == ["FINISHED"]
