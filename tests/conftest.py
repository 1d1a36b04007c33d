import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from whosthat import system

os.environ["OMP_NUM_THREADS"] = "1"  # two workers share two cores
# Results are compared bit for bit with the CPU's. test_machines.py gives the GPU back to its test.
os.environ["GPUS_OF_THIS_MACHINE"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
    del os.environ[name]
system.disable_telemetry()
system.collect_garbage_rarely()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

pytest_plugins = ["support.finished"]
SPECIES = 12


@pytest.fixture(autouse=True)
def seeded():
    """Else a test's random tensors would depend on which tests its worker ran before."""
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Builds a folder a single time for all workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def build(name, fill):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return build


@pytest.fixture(scope="session")
def package(once):
    from support.sprites import ANIMATIONS, gif, sprite_files, write_package

    files = sprite_files(SPECIES) | {f"{ANIMATIONS}/female/1.gif": gif(1, 3)[:200]}
    folder = once("package", lambda folder: write_package(folder / "shapes.tgz", files))
    return folder / "shapes.tgz"


@pytest.fixture
def params(package):
    from support.project import small_params

    return small_params(package)


@pytest.fixture
def fresh(params, tmp_path):
    """A project in which nothing has run."""
    from support.project import Project

    return Project.create(tmp_path / "fresh", params)


@pytest.fixture(scope="session")
def finished(once, package):
    """A project after `whosthat run`, with its results committed. Only for reading."""
    from support.project import REPOSITORY, Project, small_params

    def reproduce(folder):
        project = Project.create(folder / "project", small_params(package))
        shutil.copy(REPOSITORY / "tests/support/offline/sitecustomize.py", project / "src")
        project.use_own_code().env["NETWORK_LOG"] = str(folder / "network.log")
        (folder / "run.log").write_text(project.run("whosthat", "run"))
        project.commit("Run the pipeline")

    return Project(once("finished", reproduce) / "project")


@pytest.fixture
def project(finished, tmp_path):
    """A finished project that a test may change."""
    return finished.copy(tmp_path / "project")


@pytest.fixture(scope="session")
def prepared(once, package):
    """A workspace after the data stages, made in this process. Only for reading."""
    from support.project import Project, small_params

    from whosthat.config.params import load_params
    from whosthat.stages import run_stage

    def prepare(folder):
        workspace = Project.create(folder / "project", small_params(package), git=False).workspace
        for stage in ("fetch", "ingest", "silhouettes", "noise", "split"):
            run_stage(workspace, load_params(workspace.params), stage)

    return Project(once("prepared", prepare) / "project")


@pytest.fixture(scope="session")
def settings_of(prepared):
    from whosthat.config.params import load_params

    return load_params(prepared.workspace.params)


@pytest.fixture(scope="session")
def dataset(prepared):
    from whosthat.data.dataset import Dataset

    return Dataset(prepared.workspace)


@pytest.fixture(scope="session")
def pictured(once):
    """A colour workspace after its split, made in this process, and its parameters. For reading."""
    from support.photos import HUES, class_folders
    from support.project import Project

    from whosthat.config.params import load_params
    from whosthat.pipeline.project import start_project
    from whosthat.stages import run_stage, write_fingerprints
    from whosthat.workspace import Workspace

    def prepare(folder):
        start_project(folder / "project", class_folders(folder / "in", {h: h for h in HUES}, 12))
        project = Project(folder / "project")
        with project.editing_params() as params:
            params["colour"]["split"] |= {"copied": 3, "leaked_tests": ["copied"]}
        write_fingerprints(project.workspace, load_params(project.workspace.params))
        for stage in ("originals", "pictures", "duplicates", "split"):
            run_stage(project.workspace, load_params(project.workspace.params), f"colour-{stage}")

    root = Workspace(once("pictured", prepare) / "project")
    return load_params(root.params).for_section("colour", root)


def pytest_collection_modifyitems(items):
    """One worker builds the finished project, while the other starts on tests that need none."""
    items.sort(key=lambda item: "finished" not in item.fixturenames)
