"""Scores `whosthat audit` and other tools on real sets: `audit_real.py DATA [--peers PYTHON]`.

DATA has `folders/` and `real/`, as docs/results.md describes. Every tool gets the files under
meaningless names and in one folder, so it can read no label. PYTHON is that of an environment with
cleanlab, cleanvision and imagededup. `held` figures are of the half that set no threshold.
"""

import argparse
import hashlib
import json
import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from measure import processor_seconds
from peers import PEERS, audit_command, pairs_in
from plants import form

from whosthat.audit.findings import thumbnail_of
from whosthat.audit.signatures import signature_of
from whosthat.evaluation.inspection import features_of
from whosthat.imaging.preprocess import picture_of


def found_pairs(folder, python):
    """Each tool's pairs of paths, and its processor seconds."""
    files = {hashlib.md5(bytes(p)).hexdigest() + p.suffix: p for p in folder.rglob("*.*g")}
    with tempfile.TemporaryDirectory() as work:
        (flat := Path(work, "images")).mkdir()
        for name, path in files.items():
            shutil.copyfile(path, flat / name)
        commands = {
            "whosthat": audit_command(flat, work),
            "whosthat --no-backbone": audit_command(flat, work, "--no-backbone"),
        }
        commands |= {
            n: [python, Path(__file__).with_name("peers.py"), n, flat] for n in PEERS if python
        }
        for tool, command in commands.items():
            output, seconds = processor_seconds(command, cwd=work)
            groups = json.loads(output.splitlines()[-1])["groups"]
            paths = ([files[name].relative_to(folder).as_posix() for name in g] for g in groups)
            yield tool, pairs_in(paths), seconds


def cifair(folder, pairs):
    listed = pd.read_csv(folder.with_name("cifair-pairs.csv")).query("judgment == 'near'")
    hits = np.array([pair in pairs for pair in zip(listed["test"], listed["train"], strict=True)])
    across = sum(len({path.split("/")[1] for path in pair}) > 1 for pair in pairs)
    return {"recall": hits.mean(), "held recall": hits[1::2].mean(), "across classes": across}


def leaves(folder, pairs):
    sources = {f"leaf/{file.name}": file.name.split(".rf.")[0] for file in folder.glob("*/*")}
    true = {(a, b) for a, b in combinations(sorted(sources), 2) if sources[a] == sources[b]}
    scores = {}
    for half, chosen in {
        "": {*sources.values()},
        "held ": sorted({*sources.values()})[1::2],
    }.items():
        ours, wanted = (
            {p for p in s if any(sources[f] in chosen for f in p)} for s in (pairs, true)
        )
        scores[f"{half}recall"] = len(ours & wanted) / len(wanted)
        scores[f"{half}precision"] = len(ours & wanted) / max(1, len(ours))
    return scores


def of_two_species(folder, pairs):
    return {"false pairs": sum(a.split("/")[0] != b.split("/")[0] for a, b in pairs)}


def all_false(folder, pairs):
    return {"false pairs": len(pairs)}


def wrong_labels(folder, python, work):
    """cleanlab gets the embeddings that the audit uses."""
    truth = pd.read_csv(folder.with_name("noisy-labels-truth.csv")).sort_values("path")
    paths, labels = truth["path"].to_numpy(), truth["path"].str.split("/").str[0].to_numpy(str)
    output, seconds = processor_seconds(audit_command(folder, work))
    flagged = {
        "whosthat": (
            np.isin(paths, [s["path"] for s in json.loads(output)["suspect_labels"]]),
            seconds,
        )
    }
    if python:
        pictures = (picture_of((folder / path).read_bytes()) for path in paths)
        thumbnails = [thumbnail_of(picture, signature_of(picture)) for picture in pictures]
        features = features_of(thumbnails).numpy()
        standard = (
            (features - features.mean(0)) / (features.std(0) + 1e-3) / features.shape[1] ** 0.5
        )
        np.savez(file := work / "features.npz", features=standard, labels=labels)
        for tool in ("cleanlab Datalab", "cleanlab CleanLearning"):
            output, seconds = processor_seconds(
                [python, Path(__file__).with_name("peers.py"), tool, file]
            )
            flagged[tool] = np.array(json.loads(output.splitlines()[-1])), seconds
    wrong = labels != truth["true_label"].to_numpy(str)
    for tool, (flags, seconds) in flagged.items():
        scores = {}
        for half, rows in {"": slice(None), "held ": slice(1, None, 2)}.items():
            scores[f"{half}recall"] = flags[rows][wrong[rows]].mean()
            scores[f"{half}precision"] = wrong[rows][flags[rows]].mean()
        yield tool, scores, seconds


def report(name, tool, scores, seconds):
    figures = ", ".join(f"{key} {round(value, 3)}" for key, value in scores.items())
    print(f"{name}, {tool}: {figures}; {seconds:.0f} CPU s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers")
    parser.add_argument(
        "--distinct", type=Path, nargs="*", default=[], help="folders without copies"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (forms := Path(scratch, "forms")).mkdir()
        for seed in range(100, 140):
            form(np.random.default_rng(seed)).save(forms / f"{seed}.jpg", quality=85)
        sets = {
            options.data / "folders/cifair": cifair,
            options.data / "folders/augmented-leaves": leaves,
            options.data / "real/tv-silhouettes": of_two_species,
        }
        for folder, score in (sets | dict.fromkeys([forms, *options.distinct], all_false)).items():
            for tool, pairs, seconds in found_pairs(folder, options.peers):
                report(folder.name, tool, score(folder, pairs), seconds)
        noisy = options.data / "folders/noisy-labels"
        for outcome in wrong_labels(noisy, options.peers, Path(scratch)):
            report(noisy.name, *outcome)


if __name__ == "__main__":
    main()
