"""A new project beside a fine-tuned ResNet-18, and a delivery beside release 0.4.1.

    python benchmarks/own_images.py DATA WORK_FOLDER

DATA has `folders/` and `real/`. Each step is kept in WORK_FOLDER, so a killed run goes on. Times
are processor seconds. Run it on one core, so that no idle thread spins.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import processor_seconds

from whosthat.deploy.benchmark import time_in_turns
from whosthat.deploy.predictor import OnnxModel
from whosthat.identify import Identifier
from whosthat.metrics import macro_accuracy

HERE, RELEASE = Path(__file__).resolve().parent, "4f50396"
WHOSTHAT = [sys.executable, "-c", "from whosthat.cli import main; main()"]
GIT = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]


def once(work, name, step, *arguments):
    if not (file := work / f"{name}.json").exists():
        shutil.rmtree(work / name, ignore_errors=True)
        (work / name).mkdir(parents=True)
        file.write_text(json.dumps(step(work / name, *arguments)))
    print(name, file.read_text(), flush=True)


def start(folder, images, env=None):
    processor_seconds([*WHOSTHAT, "init", "project", "--images", images], cwd=folder, env=env)
    params = folder / "project/params.yaml"
    params.write_text(params.read_text().replace("leaks: stop", "leaks: repair"))
    return params.parent


def reproduce(project, env=None):
    return round(processor_seconds(["dvc", "repro"], cwd=project, env=env)[1], 1)


def winner(project):
    run = json.loads((project / "results/selection.json").read_text())["ranking"][0]["run"]
    return run, pd.read_parquet(project / f"results/predictions/{run}.parquet").set_index("id")


def scores(guesses, truth):
    hits = np.array(guesses) == truth.to_numpy()
    return {
        "top1": round(hits.mean(), 4),
        "macro": round(macro_accuracy(hits, truth.to_numpy()), 4),
    }


def beside_resnet(folder, images):
    seconds = reproduce(project := start(folder, images))
    output, their_seconds = processor_seconds([sys.executable, HERE / "resnet.py", images, project])
    run, test = winner(project)
    truth, listing = test["label"], images.with_name(f"{images.name}-truth.csv")
    if listing.exists():
        truth = pd.read_csv(listing).set_index("path")["true_label"][test.index]
    small = Identifier(project / "models/colour-small.onnx")
    answers = small.identify_all(images / name for name in test.index)
    return {
        "test images": len(test),
        run: scores(test["guess_1"], truth) | {"seconds": seconds},
        "small file": scores([answer.guesses[0].label for answer in answers], truth),
        "resnet": scores(test.index.map(json.loads(output)), truth)
        | {"seconds": round(their_seconds)},
    }


def megabytes(*paths):
    files = {file for path in paths for file in [path, *path.rglob("*")] if file.is_file()}
    return round(sum(file.stat().st_size for file in files) / 1e6, 1)


def originals_in(store, lock_files):
    """Megabytes of a DVC cache or remote that those versions' originals take."""
    objects = set()
    for lock in lock_files:
        md5 = lock.partition("- path: data/colour/originals")[2].split("md5: ")[1].split()[0]
        objects |= {entry["md5"] for entry in json.loads((store / md5[:2] / md5[2:]).read_text())}
    return megabytes(*(store / md5[:2] / md5[2:] for md5 in objects))


def delivery(folder, source, is_release):
    """Twenty new photos, and five that move to another class."""
    images, env = shutil.copytree(source, folder / "images", copy_function=shutil.copyfile), None
    subprocess.run(["chmod", "-R", "u+w", images], check=True)
    if is_release:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "--one-top-level=code"], input=archive, cwd=folder, check=True)
        env = os.environ | {"PYTHONPATH": str(folder / "code/src")}
    files = sorted(images.glob("*/*"))
    late = {file: file.read_bytes() for file in files[:: len(files) // 20][:20]}
    for file in late:
        file.unlink()
    project, found, locks = start(folder, images, env), {}, []
    subprocess.run(["dvc", "remote", "add", "-q", "-d", "team", folder / "remote"], cwd=project)
    for version in ("cold", "delivery"):
        found[version] = reproduce(project, env)
        locks.append((project / "dvc.lock").read_text())
        for command in ([*GIT, "add", "-A"], [*GIT, "commit", "-m", version], ["dvc", "push"]):
            processor_seconds(command, cwd=project)
        if version == "cold":
            for file, content in late.items():
                file.write_bytes(content)
            for file in files[1:6]:
                file.rename(files[-1].with_name(file.name))
    parts = [".dvc/cache", ".whosthat", "mlruns", "data", "models"]
    sizes = {part: megabytes(project / part) for part in parts} | {"folder": megabytes(images)}
    if not is_release:
        for name, store in {"cache": project / ".dvc/cache", "remote": folder / "remote"}.items():
            sizes[f"originals in the {name}"] = originals_in(store / "files/md5", locks)
    return found | {"megabytes": sizes}


def released_files(_, work, data):
    project = work / "trashnet/project"
    files = {name: project / f"models/{name}.onnx" for name in ("colour", "colour-small")}
    tests = [data / "folders/trashnet" / name for name in winner(project)[1].index]
    sets, found = {"test": tests, "tv-colour": sorted(data.glob("real/tv-colour/*/*"))}, {}
    for name, file in files.items():
        for kind, paths in sets.items():
            answers = Identifier(file).identify_all(paths)
            found[f"{name} is sure of {kind}"] = round(np.mean([a.sure for a in answers]), 3)
    predictors = {}
    for name, file in (files | {"0.4.1": work / "release/project/models/colour.onnx"}).items():
        model = OnnxModel(file, 1)
        pixels = np.ones((1, 3, *[model.metadata["preprocessing"]["size"]] * 2), np.float32)
        predictors[name] = lambda _, model=model, pixels=pixels: model.logits(pixels)
    timings = time_in_turns(predictors, np.ones(1), 2)
    return found | {f"{name} ms": timing["p50_ms"] for name, timing in timings.items()}


if __name__ == "__main__":
    data, work = (Path(argument).resolve() for argument in sys.argv[1:])
    once(work, "release", delivery, data / "folders/trashnet", True)
    once(work, "current", delivery, data / "folders/trashnet", False)
    for name in ("trashnet", "eggs", "noisy-labels"):
        once(work, name, beside_resnet, data / "folders" / name)
    once(work, "files", released_files, work, data)
