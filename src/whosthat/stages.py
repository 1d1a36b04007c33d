"""`python -m whosthat.stages STAGE [RUN]`: what `dvc.yaml` calls.

It gives a stage its parameters, and tells MLflow of the result. No stage imports MLflow itself, so
a change to tracking reruns none.
"""

import importlib
import inspect
import os
import re
import sys
from functools import partial
from pathlib import Path

from whosthat import system
from whosthat.config.params import Params, load_params
from whosthat.errors import WhosthatError, reporting_failures
from whosthat.fingerprint import PARAMS, fingerprint
from whosthat.pipeline.definition import UPGRADE, refresh_definition
from whosthat.storage import atomic_write, sha256_of
from whosthat.workspace import Workspace

# A stage `SECTION-NAME` without an entry of its own runs that of `NAME`, on its section.
ENTRIES = {
    "fetch": "data.sources:fetch",
    "ingest": "data.prepare:ingest",
    "silhouettes": "data.prepare:make_silhouettes",
    "noise": "data.prepare:make_noise",
    "split": "data.split:split_silhouettes",
    "validate": "data.validate:validate_silhouettes",
    "train": "training.train:train",
    "evaluate": "evaluation.evaluate:evaluate",
    "leaderboard": "evaluation.leaderboard:leaderboard",
    "select": "evaluation.select:select",
    "refit": "training.train:refit",
    "release": "deploy.release:release",
    "benchmark": "deploy.benchmark:benchmark",
    "report": "report.build:report",
    "register": "tracking.sync:register",
    "trials-list": "evaluation.trials:list_tables",
    "trials-split": "data.validate:split_trial",
    "trials-enrol": "deploy.few_shot:measure_enrolment",
    "trials-tables": "evaluation.compare:write_table",
    "colour-originals": "data.originals:store_originals",
    "colour-pictures": "data.pictures:store_pictures",
    "colour-duplicates": "audit.stage:group_duplicates",
    "colour-split": "data.split:split_colour",
    "colour-validate": "data.validate:validate_colour",
    "colour-report": "report.colour:report",
    "vlm-vectors": "vlm.features:store_vectors",
    "vlm-own": "vlm.features:store_own_vectors",
    "vlm-baselines": "vlm.baselines:store_baselines",
    "vlm-retrieval": "vlm.retrieval:choose_layer",
    "vlm-naming": "vlm.answers:sample_names",
    "vlm-likelihood": "vlm.answers:score_names",
    "vlm-steering": "vlm.steering:try_steering",
    "vlm-probes": "vlm.probes:probe_layers",
    "vlm-silhouettes": "vlm.silhouettes:predict_silhouettes",
    "vlm-teach": "vlm.teaching:teach",
    "vlm-study": "vlm.study:study_adapter",
    "vlm-circuit": "vlm.circuit:trace_circuit",
    "vlm-summary": "vlm.summary:summarise",
}


def entry_of(stage: str) -> str:
    """The key in `ENTRIES`, which also names the stage's file in `.fingerprints`."""
    if (entry := stage if stage in ENTRIES else stage.rpartition("-")[2]) not in ENTRIES:
        raise WhosthatError(f"there is no stage `{stage}`. Perhaps {UPGRADE}")
    return entry


def module_of(entry: str) -> str:
    return f"whosthat.{ENTRIES[entry].partition(':')[0]}"


def _fingerprint_of(workspace: Workspace, entry: str) -> str:
    """With the source at hand it lists each file, so that its Git diff says why a stage reran."""
    pins = workspace.checkout / "constraints.txt"
    constraints = pins.read_text(encoding="utf-8-sig") if pins.is_file() else ""
    code = fingerprint(
        module_of(entry), PARAMS, constraints=constraints, itemised=workspace.has_source
    )
    return f"{ENTRIES[entry]}\n{code}"


def write_fingerprints(workspace: Workspace, params: Params) -> None:
    if refresh_definition(workspace, params):
        raise WhosthatError(
            "params.yaml has gained or lost a section, so dvc.yaml now has other stages. "
            "Run the same command again."
        )
    used = set(re.findall(r"\.fingerprints/([\w-]+)", workspace.definition.read_text("utf-8")))
    texts = {entry: _fingerprint_of(workspace, entry) for entry in used & ENTRIES.keys()}
    if params.colour and params.image_folder:
        from whosthat.data.originals import follow_folder

        follow_folder(workspace, params.colour.pictures)
        listing = workspace.exclusions  # DVC cannot depend on a file that may be absent
        texts["exclusions"] = f"{sha256_of(listing) if listing.exists() else 'none'}\n"
    for name, text in texts.items():
        if _stored_fingerprint(workspace, name) != text:
            with atomic_write(workspace.fingerprint(name)) as (draft,):
                draft.write_text(text, encoding="utf-8")


def _stored_fingerprint(workspace: Workspace, name: str) -> str | None:
    path = workspace.fingerprint(name)
    return path.read_text(encoding="utf-8") if path.exists() else None


def _release_of(workspace: Workspace) -> bytes:
    summary = workspace.result("release.json")
    return summary.read_bytes() if summary.exists() else b""


def run_stage(root: Workspace, params: Params, stage: str, *names: str) -> None:
    entry = entry_of(stage)
    workspace, section = params.for_section(stage.rpartition("-")[0], root)
    if entry == "refit" and not section.refits:  # a copy needs neither torch nor MLflow
        from whosthat.records import copy_run

        copy_run(workspace.model("selected"), workspace.model("refit"))
        return
    function = getattr(importlib.import_module(module_of(entry)), ENTRIES[entry].partition(":")[2])
    if len(names) != ("name" in inspect.signature(function).parameters):
        raise WhosthatError(f"run this stage through DVC, as in `dvc repro {stage}`.")
    if entry not in ("train", "refit", "evaluate", "release", "vlm-teach", "vlm-summary"):
        function(workspace, section, *names)
        return
    from whosthat.tracking.sync import live_run, sync_if_possible

    if entry in ("train", "refit"):
        function(workspace, section, *names, tracker=partial(live_run, workspace))
    else:
        before = _release_of(workspace)
        function(workspace, section, *names)
        # An experiment that exports the same file again has no model of its own to hold back.
        is_new = not workspace.in_experiment or _release_of(workspace) != before
        sync_if_possible(workspace, [workspace.task] if entry == "release" and is_new else [])


def main(stage: str, *names: str) -> None:
    system.prepare_for_stages()
    system.exit_with_parent()
    workspace = Workspace(Path.cwd())
    with reporting_failures():
        params = load_params(workspace.params)
        if stage == "fingerprint":
            write_fingerprints(workspace, params)
            return
        entry = entry_of(stage)
        if _stored_fingerprint(workspace, entry) != _fingerprint_of(workspace, entry):
            raise WhosthatError(
                f"the code of `{stage}` has changed since .fingerprints/{entry} was written. "
                "Run `dvc repro fingerprint` first."
            )
        group, _, key = os.environ.get("DVC_STAGE", "").rpartition(":")[2].partition("@")
        run_stage(workspace, params, stage, *(names or ([key] if key and group == stage else [])))


if __name__ == "__main__":
    main(*sys.argv[1:])
