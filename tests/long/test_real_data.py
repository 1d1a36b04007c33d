"""Downloads the real images."""

import pytest
from ruamel.yaml import YAML
from support.project import REPOSITORY, Project, on_one_core

pytestmark = pytest.mark.long


def test_a_fresh_clone_gets_the_data_hashes_in_the_committed_lock(tmp_path):
    clone = Project.create(tmp_path / "clone", YAML().load(REPOSITORY / "params.yaml"))
    clone.run("dvc", "repro", "validate", preexec_fn=on_one_core)
    assert "data/validated.json" in clone.locked_hashes()
    assert clone.locked_hashes().items() <= Project(REPOSITORY).locked_hashes().items()


def test_the_species_command_gives_the_committed_table(fresh):
    (fresh / "data/species.csv").unlink()
    fresh.run("whosthat", "species")
    assert (fresh / "data/species.csv").read_bytes() == (
        REPOSITORY / "data/species.csv"
    ).read_bytes()
