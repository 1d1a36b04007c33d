"""Time some runs of the silhouette study, and draw their accuracy against that time.

    python benchmarks/training_time.py cnn matcher scout

The clock runs from opening the data to the written checkpoint, validation included. Each run has
a fresh process, with the same allocator and threads. Run it on an idle machine, after the study.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from whosthat.config.params import load_params
from whosthat.models.inference import validate
from whosthat.storage import write_csv
from whosthat.system import keep_freed_memory
from whosthat.training.distributed import hardware_for
from whosthat.training.loop import Job
from whosthat.training.train import initial_model, train_run, validated_dataset
from whosthat.workspace import Workspace

REPOSITORY = Path(__file__).resolve().parents[1]
STUDY = Workspace(REPOSITORY / "pipelines/silhouettes")
TABLE, PICTURE = STUDY.result("training_time.csv"), REPOSITORY / "docs/accuracy-and-time.png"
TESTS = {"withheld-far": "A new pose", "familiar-nightmare": "A known pose in the worst noise"}


def seconds_to_train(name: str) -> float:
    keep_freed_memory()
    params, output = load_params(STUDY.params), STUDY.state / "timed" / name
    with tempfile.TemporaryDirectory() as empty:  # nothing to resume, and no cached features
        started, recipe = time.perf_counter(), params.train[name]
        with hardware_for(recipe) as hardware:
            dataset = validated_dataset(STUDY, recipe)
            job = Job(name, recipe, dataset, params.tiers, hardware)
            train_run(job, output, Workspace(Path(empty)))
        seconds = time.perf_counter() - started
    if recipe.epochs > 1:
        (model, _), started = initial_model(job, STUDY), time.perf_counter()
        validate(model, dataset, recipe.validate_on)
        print(f"{name}: about {(time.perf_counter() - started) * recipe.epochs:.0f} s validating")
    return round(seconds, 1)


def draw(seconds: pd.Series) -> None:
    board = pd.read_csv(STUDY.result("leaderboard.csv")).join(seconds, on="run", how="inner")
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for panel, (test, title) in zip(figure.subplots(1, 2, sharey=True), TESTS.items(), strict=True):
        for row in board[board["test"] == test].itertuples():
            point = row.seconds, row.macro_top1
            errors = [[row.macro_top1 - row.ci_low], [row.ci_high - row.macro_top1]]
            panel.errorbar(*point, errors, fmt="o", color="C0" if "scout" in row.run else "0.4")
            top = row.seconds, row.ci_high
            panel.annotate(row.run, top, (0, 3), textcoords="offset points", ha="center")
        panel.set(title=f"{title}\n{test}", xscale="log", xlim=(2, 4000), ylim=(0, 1))
        panel.set_xticks([10, 60, 300, 1800], ["10 s", "1 min", "5 min", "30 min"])
        panel.set_xlabel("Training time on two cores")
        panel.minorticks_off()
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.25)
    figure.axes[0].set_ylabel("Macro top-1, 1,025 species")
    figure.savefig(PICTURE, dpi=110, metadata={"Software": None})


def main(names: list[str]) -> None:
    seconds = pd.read_csv(TABLE, index_col="run")["seconds"].to_dict() if TABLE.exists() else {}
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds[name] = fresh.submit(seconds_to_train, name).result()
        print(f"{name}: {seconds[name]} s", flush=True)
        write_csv(TABLE, pd.DataFrame(sorted(seconds.items()), columns=["run", "seconds"]))
    draw(pd.Series(seconds, name="seconds"))


if __name__ == "__main__":
    main(sys.argv[1:])
