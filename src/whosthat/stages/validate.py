"""The gate: training depends on what this stage writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whosthat.data.dataset import GATE, Dataset
from whosthat.data.shards import Shards
from whosthat.data.species import species_names
from whosthat.records.files import write_json
from whosthat.validation.gate import check_data, require_passed
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing

if TYPE_CHECKING:
    from whosthat.config.params import Params


def run(workspace: Workspace, params: Params) -> None:
    # The rules check each item's bytes, and so can name the images that a damaged shard held.
    raw = Shards(workspace.data("raw"), verify_shards=False)
    dataset = Dataset(workspace, verify_shards=False)
    species = list(species_names(workspace.species_table).values())
    outcomes = check_data(raw, dataset, species, params.split)
    require_passed(outcomes)
    passed = [{"rule": o.rule, "meaning": o.meaning, "rows": o.rows} for o in outcomes]
    with publishing(workspace.result("checks.json"), workspace.data(GATE)) as (checks, gate):
        write_json(checks, passed)
        write_json(gate, {"data_digest": dataset.digest})
    print(f"All {len(outcomes)} rules hold.")
