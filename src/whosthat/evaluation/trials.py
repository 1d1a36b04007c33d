"""The list of the trials' tables. The report depends on their folder, which this always makes."""

from whosthat.config.params import SilhouetteParams
from whosthat.records import remove_other_runs, remove_other_scores
from whosthat.storage import atomic_write, write_json
from whosthat.workspace import Workspace


def list_tables(workspace: Workspace, params: SilhouetteParams) -> None:
    trials = params.trials
    assert trials
    remove_other_runs(workspace, trials.train)
    remove_other_scores(workspace, trials.train)
    kinds: dict[str, str] = {name: table.kind for name, table in trials.tables.items()}
    with atomic_write(workspace.result("tables.json")) as (draft,):
        write_json(draft, kinds | {f"enrol/{run}": "enrol" for run in trials.enrol})
