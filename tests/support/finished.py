"""Projects that several test modules read: one on a user's images, and one with the vlm stages."""

import pytest

from support.photos import class_folders, photo, save, state_of
from support.project import Project
from whosthat.config.params import load_params
from whosthat.stages import run_stage

STAGES = "vectors own:cat baselines retrieval naming likelihood steering probes"
STAGES += " silhouettes:vlm-zero-shot silhouettes:vlm-probe summary"
CLASSES = {"red": "=1+1", "green": "007", "blue": "<b>crème $x_$"}
IMAGES = "my pictures: all"


def start(folder, images=IMAGES):
    Project(folder).run("whosthat", "init", "project", "--images", images)
    return Project(folder / "project")


@pytest.fixture(scope="session")
def own(once):
    def reproduce(folder):
        images = class_folders(folder / IMAGES, CLASSES, 12)
        save(photo(99), images / "lonely/only one.PNG")
        (images / "007/cut.jpg").write_bytes((images / "007/0.jpg").read_bytes()[:900])
        before, project = state_of(images), start(folder)
        with project.editing_params() as params:
            params["colour"]["train"]["dinov2"] |= {"size": 56, "cpu_bfloat16": False}
            params["colour"]["split"] |= {"copied": 2, "leaked_tests": ["copied"]}
            del params["colour"]["train"]["convnext"]
        (folder / "run.log").write_text(project.run("dvc", "repro"))
        project.commit("Run the pipeline")
        assert state_of(images) == before

    return Project(once("own", reproduce) / "project")


@pytest.fixture(scope="session")
def probed(once, finished):
    """The stages run in this process, which saves importing transformers for each."""
    from support.tiny_vlms import save_tiny, small_section

    model = once("qwen3_5", lambda folder: save_tiny("qwen3_5", folder))

    def run(folder):
        project = finished.copy(folder / "project")
        with project.editing_params() as params:
            params["vlm"] = small_section(model)
        project.write_definition()
        for seed in range(2):
            save(photo(seed), project / f"cat/{seed}.jpg")
        params = load_params(project.workspace.params)
        for stage, *names in (entry.split(":") for entry in STAGES.split()):
            run_stage(project.workspace, params, f"vlm-{stage}", *names)
        for stage in ("leaderboard", "report"):
            run_stage(project.workspace, params, stage)

    return Project(once("probed", run) / "project")
