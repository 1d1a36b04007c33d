"""All runs' scores in one table, and in the files that `dvc metrics show` reads."""

from pathlib import Path
from typing import Any

import pandas as pd

from whosthat.records.files import write_json
from whosthat.records.names import ALONE, marked
from whosthat.records.runs import honest_mean


def leaderboard(scores: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"run": run["run"] + suffix, "model": run["model"], "seed": run["seed"], **test}
        for run in scores
        for key, suffix in (("tests", ""), ("network_alone", ALONE))
        for test in run.get(key, [])
    )


def write_metrics(folder: Path, scores: list[dict[str, Any]]) -> None:
    folder.mkdir()
    for run in scores:  # a file each, so that `dvc metrics show` prints a row each
        figures = {"validation": round(honest_mean(run["validation"]), 5)}
        figures |= {marked(test["test"]): test["macro_top1"] for test in run["tests"]}
        write_json(folder / f"{run['run']}.json", figures)
