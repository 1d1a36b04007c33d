"""Projects that several test modules read: on a user's images, and with the vlm stages."""

import json

import pytest
from ruamel.yaml import YAML

from support.photos import class_folders, photo, save, state_of
from support.project import REPOSITORY, Project, small_params
from whosthat.config.params import load_params
from whosthat.stages import run_stage

STAGES = "vectors own:cat baselines retrieval naming likelihood steering probes"
STAGES += " silhouettes:vlm-zero-shot silhouettes:vlm-probe summary"
CLASSES = {"red": "=1+1", "green": "007", "blue": "<b>crème $x_$"}
IMAGES = "my pictures: all"
COLOUR = "pictures duplicates split validate train:tiny evaluate:tiny select refit release"
VLM = "vectors baselines retrieval naming likelihood steering probes teach:taught teach:untaught"
VLM += " study:taught study:untaught circuit:taught summary"
LESSONS = {"species": 10, "exposures": [1, 2], "styles": ["animated-front"], "layers": [1, 4]}
LESSONS |= {"steps": 300, "lr": 0.01, "validate_on": "animated-back"}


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
        (folder / "run.log").write_text(project.run("whosthat", "run"))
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


@pytest.fixture(scope="session")
def taught(once, package):
    """A contrastive model with its colour file, and a generative one that is taught names."""
    from support.tiny_vlms import save_tiny, save_tiny_siglip, small_section

    study = small_section(once("smolvlm", lambda folder: save_tiny("smolvlm", folder)))
    contrastive = str(once("siglip", save_tiny_siglip))
    del study["own"], study["silhouettes"]
    circuit = {"pairs": 2, "style": "low", "shares": [0.25, 1], "confirmed": 2}
    circuit["confined"] = LESSONS | {"layers": [1, 3]}
    adapters = {"taught": LESSONS, "untaught": LESSONS | {"steps": 0}}
    colour = YAML(typ="safe").load(REPOSITORY / "params.yaml")["colour"]
    colour["train"] = {"tiny": {"model": contrastive, "size": 64, "names": ["{}"]}}
    vlm = study | {"taught": study | {"adapters": adapters, "circuit": {"taught": circuit}}}
    vlm["model"] = study["model"] | {"name": contrastive}
    vlm["naming"] = study["naming"] | {"silhouettes": True}
    sections = {"fetch": small_params(package)["fetch"], "colour": colour, "vlm": vlm}

    def run(folder):
        workspace = Project.create(folder / "project", json.loads(json.dumps(sections))).workspace
        stages = [f"colour-{name}" for name in COLOUR.split()] + [
            f"vlm-{name}" for name in VLM.split()
        ]
        for stage in ["fetch", "ingest", *stages, "report"]:
            run_stage(workspace, load_params(workspace.params), *stage.split(":"))

    return Project(once("taught", run) / "project")
