"""`whosthat diff`: how two versions differ in their images, and whether their models do."""

import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from whosthat.data.shards import MANIFEST
from whosthat.errors import WhosthatError, listed
from whosthat.metrics import paired_interval
from whosthat.pipeline.versions import Version
from whosthat.storage import read_json
from whosthat.workspace import Workspace

CONTENT, SUFFIXES = "file_sha256", ("_old", "_new")


def _pictures(version: Version, scratch: Path) -> pd.DataFrame:
    """Each with the `guess` of the winning run, if it is a test picture."""
    results = "results/colour" if version.has("results/colour/split.json") else "results"
    if not version.has(f"{results}/sides.json"):
        raise WhosthatError(f"the colour stages have not run in {version.name}.")
    manifest = pd.read_parquet(version.local(f"data/colour/pictures/{MANIFEST}", scratch))
    guesses, run = pd.Series(dtype=str), None
    if version.has(f"{results}/selection.json"):
        run = read_json(version.local(f"{results}/selection.json", scratch))["ranking"][0]["run"]
        tests = pd.read_parquet(version.local(f"{results}/predictions/{run}.parquet", scratch))
        guesses = tests[~tests["leaked"]].set_index("id")["guess_1"]
    return manifest[["id", "label", CONTENT]].assign(guess=manifest["id"].map(guesses), run=run)


def _paired_off(
    sides: list[pd.DataFrame], keys: list[str]
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """One-to-one pairs that agree in the keys, and what is left of each side."""
    old, new = (s.assign(row=s.index, nth=s.groupby(keys).cumcount()) for s in sides)
    pairs = old.merge(new, on=[*keys, "nth"], suffixes=SUFFIXES)
    return pairs, [s.drop(pairs[f"row{end}"]) for s, end in zip(sides, SUFFIXES, strict=True)]


def image_changes(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, list[Any]]:
    """By content: a file that was renamed within its class has not changed."""
    _, rest = _paired_off([old, new], [CONTENT, "label", "id"])
    _, rest = _paired_off(rest, [CONTENT, "label"])
    moved, (removed, added) = _paired_off(rest, [CONTENT])
    names = {"id_new": "path", "label_old": "old", "label_new": "new"}
    return {
        "added": added["id"].tolist(),
        "removed": removed["id"].tolist(),
        "relabelled": moved[list(names)].rename(columns=names).to_dict("records"),
    }


def model_change(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, Any] | None:
    """Both are judged by the newer labels, so that a corrected one favours neither."""
    tested = (side.dropna(subset="guess").drop_duplicates(CONTENT) for side in (old, new))
    shared = pd.merge(*tested, on=CONTENT, suffixes=SUFFIXES)
    if shared.empty:
        return None
    before, after = (shared[f"guess{end}"] == shared["label_new"] for end in SUFFIXES)
    gained, lost = int((after & ~before).sum()), int((before & ~after).sum())
    low, high = paired_interval(gained, lost, len(shared))
    shares = {"difference": (gained - lost) / len(shared), "ci_low": low, "ci_high": high}
    shares["p_value"] = binomtest(gained, gained + lost).pvalue if gained + lost else 1
    return {
        "shared_test_images": len(shared),
        **{f"run{end}": shared[f"run{end}"].iloc[0] for end in SUFFIXES},
        **{"right_old": int(before.sum()), "right_new": int(after.sum())},
        **{"gained": gained, "lost": lost},
        **{key: round(float(value), 5) for key, value in shares.items()},
    }


def _summary(changes: dict[str, list[Any]], models: dict[str, Any] | None) -> str:
    moved = ["{path}: {old} to {new}".format(**entry) for entry in changes["relabelled"]]
    lines = [*listed("Added", changes["added"]), *listed("Removed", changes["removed"])]
    lines += listed("Relabelled", moved)
    if not models:
        return "\n".join([*lines, "No image tested both models, so they cannot be compared."])
    points = "{:+.1f} points ({:+.1f} to {:+.1f})".format(
        *(100 * models[key] for key in ("difference", "ci_low", "ci_high"))
    )
    verdict = "The newer model is " + ("better." if models["difference"] > 0 else "worse.")
    scores = (
        "On the {shared_test_images:,} test images of both, by the newer labels:\n"
        "  {right_old:,} right before ({run_old}), and {right_new:,} after ({run_new}); "
        "{gained:,} gained and {lost:,} lost"
    )
    verdict = verdict if models["p_value"] < 0.05 else "That may well be chance."
    return "\n".join([*lines, scores.format(**models), f"  {points}. {verdict}"])


def print_diff(workspace: Workspace, old: str, new: str | None, as_json: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sides = [_pictures(Version(workspace, each), Path(scratch)) for each in (old, new)]
    changes, models = image_changes(*sides), model_change(*sides)
    print(json.dumps(changes | {"models": models}) if as_json else _summary(changes, models))
