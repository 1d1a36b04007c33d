"""All runs' scores in one table, and beside it the tables that diagnose their mistakes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whosthat.config.data import COPIED, UNSEEN
from whosthat.config.params import SilhouetteParams, Task
from whosthat.config.results import EvaluateSettings
from whosthat.data.shards import Shards
from whosthat.evaluation import scores
from whosthat.imaging.silhouette import iou, pack
from whosthat.records import read_predictions, read_scores, remove_other_scores, score_table
from whosthat.storage import atomic_write, write_csv
from whosthat.workspace import Workspace

Tables = dict[str, pd.DataFrame]
TWIN_COLUMNS = ["label", "twin", "iou", "identical", "outline", "twin_outline"]


def twin_species(silhouettes: Shards, threshold: float) -> pd.DataFrame:
    """Species that share an outline, or nearly: no model that sees only it can part them."""
    pieces = np.array_split(np.arange(len(silhouettes)), len(silhouettes) // 1024 + 1)
    packed = np.concatenate([pack(silhouettes.pixels(rows)) for rows in pieces])
    areas = np.bitwise_count(packed[:, 0]).sum(axis=1)
    order = np.argsort(areas, kind="stable")
    packed, areas = packed[order], areas[order]
    labels, ids = (silhouettes.manifest[column].to_numpy()[order] for column in ("label", "id"))

    # IoU cannot exceed the ratio of two areas, so only outlines of a like area are compared.
    found = []
    for first, end in enumerate(np.searchsorted(areas, areas / threshold + 0.5)):
        overlaps = iou(packed[first], packed[first:end]).max(axis=1)
        for step in np.flatnonzero(overlaps >= threshold):
            if labels[first] != labels[first + step]:
                a, b = sorted([first, first + step], key=lambda row: labels[row])
                overlap = overlaps[step]
                found.append((labels[a], labels[b], overlap, overlap == 1, ids[a], ids[b]))
    pairs = pd.DataFrame(found, columns=TWIN_COLUMNS).sort_values(
        "iou", ascending=False, kind="stable"
    )
    return pairs.drop_duplicates(["label", "twin"])


def _stacked(tables: dict[Any, pd.DataFrame], *keys: str) -> pd.DataFrame:
    return pd.concat(tables, names=keys).reset_index(list(keys))


def _outline_diagnoses(workspace: Workspace, params: SilhouetteParams, runs: Tables) -> Tables:
    settings = params.leaderboard
    pairs = {name: scores.confused_pairs(p, settings.confused_pairs) for name, p in runs.items()}
    return {
        "accuracy_by_iou": _stacked({n: scores.accuracy_by_iou(p) for n, p in runs.items()}, "run"),
        "confusions": _stacked(pairs, "run"),
        "twins": twin_species(Shards(workspace.data("silhouettes")), settings.twin_iou),
    }


def _class_diagnoses(runs: Tables) -> Tables:
    tests = {
        (name, COPIED if leaked else UNSEEN, leaked): test
        for name, predictions in runs.items()
        for leaked, test in predictions.groupby("leaked")
    }
    diagnoses = {
        "averages": scores.averages,
        "classes": scores.class_scores,
        "confusions": scores.confusions,
        "calibration": scores.calibration,
    }
    return {
        name: _stacked(
            {key: diagnose(test) for key, test in tests.items()}, "run", "test", "leaked"
        )
        for name, diagnose in diagnoses.items()
    }


def _subset_scores(predictions: pd.DataFrame, settings: EvaluateSettings) -> list[dict[str, Any]]:
    """As groups of one, so that a run without a hit still gets an interval."""
    test = f"withheld-clean-{len(predictions)}"
    return scores.score_tests({test: predictions.assign(group=predictions["id"])}, settings)


def _vlm_entries(
    workspace: Workspace, params: SilhouetteParams, entries: list[dict[str, Any]], runs: Tables
) -> list[dict[str, Any]]:
    """A vision-language model sits a subset of one test, and every run is scored on that too."""
    names, added = params.vlm.silhouettes if params.vlm else {}, []
    for path in workspace.result("predictions").glob("*.parquet"):
        if path.stem not in [*names, *runs] and _vlm_run_in(path) == path.stem:
            path.unlink()
    for name in names:
        own = pd.read_parquet(workspace.predictions(name))
        sitting = [({"run": name, "model": "vlm", "seed": 0}, own)]
        sitting += [(entry, runs[entry["run"]].merge(own["id"])) for entry in entries]
        added += [entry | {"tests": _subset_scores(p, params.evaluate)} for entry, p in sitting]
    return added


def _vlm_run_in(path: Path) -> str | None:
    try:
        return pd.read_parquet(path, columns=[]).attrs.get("vlm_run")
    except (OSError, ValueError):  # a user's file
        return None


def leaderboard(workspace: Workspace, params: Task) -> None:
    remove_other_scores(workspace, params.train)
    entries = [read_scores(workspace, name) for name in params.train]
    runs = {name: read_predictions(workspace, name) for name in params.train}
    if isinstance(params, SilhouetteParams):
        entries += _vlm_entries(workspace, params, entries, runs)
        tables = _outline_diagnoses(workspace, params, runs)
    else:
        tables = _class_diagnoses(runs)
    tables["leaderboard"] = score_table(entries).drop_duplicates(["run", "test"])
    with atomic_write(*(workspace.result(f"{name}.csv") for name in tables)) as drafts:
        for draft, table in zip(drafts, tables.values(), strict=True):
            write_csv(draft, table)
