"""Two people and two versions of a folder of images, through the real commands."""

import json
import shutil

import pytest
from support.finished import start
from support.photos import class_folders, photo, save
from support.project import stages_run

pytestmark = pytest.mark.long
CLASSES = {"red": "a", "blue": "b"}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_deliver_diff_push_pull_experiment_and_go_back(tmp_path):
    images = class_folders(tmp_path / "owner/in", CLASSES, 12)
    save(photo(77, "blue"), images / "a/wrong.jpg")
    owner, first = start(tmp_path / "owner", "in"), contents(images)
    with owner.editing_params() as params:
        params["colour"]["train"] = {"cnn": {"model": "shallow", "size": 16, "batch_size": 4}}
    owner.run("whosthat", "remote", tmp_path / "remote")
    owner.run("dvc", "repro")
    owner.commit("The first images")
    owner.run("git", "tag", "v1")
    owner.run("dvc", "push")

    class_folders(images, CLASSES, 1, first_seed=50)
    (images / "a/wrong.jpg").rename(images / "b/wrong.jpg")
    owner.run("dvc", "repro")
    owner.commit("A delivery")
    owner.run("dvc", "push")
    changes = json.loads(owner.run("whosthat", "diff", "v1", "--json", stderr=None))
    assert (changes["added"], changes["removed"]) == (["a/50.jpg", "b/50.jpg"], [])
    assert changes["relabelled"] == [{"path": "b/wrong.jpg", "old": "a", "new": "b"}]
    assert changes["models"]["shared_test_images"] >= 4

    (tmp_path / "elsewhere").mkdir()
    colleague = owner.clone(tmp_path / "elsewhere/project")
    colleague.run("dvc", "pull")
    assert not stages_run(colleague.run("dvc", "repro"))
    assert "Relabelled: 1" in colleague.run("whosthat", "diff", "v1", "HEAD")
    assert "cannot read `v9`" in colleague.fail("whosthat", "diff", "v9")
    colleague.run("whosthat", "export-images", tmp_path / "out", "--rev", "v1")
    assert contents(tmp_path / "out") == first

    def experiment(project, size, *options):
        change = f"colour.train.cnn.size={size}", "colour-select"
        return project.run("dvc", "exp", "run", *options, "--name", f"s{size}", "-S", *change)

    experiment(colleague, 20, "--temp")
    experiment(colleague, 24, "--queue")
    colleague.run("dvc", "exp", "run", "--run-all")
    assert not colleague.run("git", "status", "--porcelain")
    assert stages_run(experiment(colleague, 28)) == {"colour-train@cnn", "colour-select"}
    assert {run.data.params["size"] for run in colleague.runs(experiment="project")} == {
        "16",
        "20",
        "24",
        "28",
    }

    owner.run("git", "checkout", "v1")
    owner.run("dvc", "checkout")
    output = owner.run("dvc", "repro")
    assert not stages_run(output) and "whosthat import-images" in output
    assert not owner.run("git", "status", "--porcelain")
    shutil.rmtree(owner / "data/colour/pictures")
    assert "Kept 25 pictures" in owner.run("dvc", "repro", "colour-pictures")
    owner.run("whosthat", "import-images")
    assert "Kept 27 pictures" in owner.run("dvc", "repro", "colour-pictures")
