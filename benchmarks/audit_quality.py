"""Plants copies among the real photos, and scores `whosthat audit` beside two other tools.

    pip install imagededup cleanvision
    python benchmarks/audit_quality.py PHOTOS WORK_FOLDER [--tuning]

Thresholds were chosen with --tuning, whose plants come from the other half of the classes.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial
from itertools import combinations
from pathlib import Path

import pandas as pd
from plants import KINDS, plant

from whosthat.imaging.decode import open_image

NATURAL = Path(__file__).with_name("natural_duplicates.csv")
PLANTS_OF_A_KIND = 200


def build(photos, folder, tuning):
    """A flat folder that every tool can read. Returns each file's kind and original."""
    classes, files = sorted(photos.iterdir()), {}
    folder.mkdir(parents=True, exist_ok=True)

    def add(content, kind, source):
        image = open_image(content)
        name = f"{len(files)}.{image.format.lower().replace('mpo', 'jpeg')}"
        if source.suffix == ".svg" and kind == "original":
            image.save(folder / name)
        else:
            (folder / name).write_bytes(content)
        files[name] = kind, source.relative_to(photos).as_posix()

    for file in sorted(photos.glob("*/*")):
        add(file.read_bytes(), "original", file)
    sources = [file for name in classes[not tuning :: 2] for file in sorted(name.iterdir())]
    for kind, source, content in plant(sources, PLANTS_OF_A_KIND, seed=1 if tuning else 3):
        add(content, kind, source)
    return files


def pairs_in(groups):
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def whosthat(folder):
    command = [Path(sys.executable).with_name("whosthat"), "audit", folder, "--json"]
    command += ["--page", folder.with_name("audit.html")]
    return pairs_in(json.loads(subprocess.check_output(command))["groups"])


def imagededup(method, folder):
    from imagededup import methods

    found = getattr(methods, method)(verbose=False).find_duplicates(str(folder))
    return pairs_in((name, other) for name, others in found.items() for other in others)


def cleanvision(folder):
    from cleanvision import Imagelab

    lab, issues = Imagelab(data_path=str(folder), verbose=False), ["exact_duplicates"]
    issues.append("near_duplicates")
    lab.find_issues({issue: {} for issue in issues}, verbose=False)
    groups = (group for issue in issues for group in lab.info[issue]["sets"])
    return pairs_in([Path(file).name for file in group] for group in groups)


TOOLS = {"whosthat audit": whosthat, "cleanvision": cleanvision}
for method in ("PHash", "DHash", "AHash", "WHash", "CNN"):
    TOOLS[f"imagededup {method}"] = partial(imagededup, method)


def score(pairs, files):
    """Pairs of natural duplicates, and of their plants, are set aside: neither right nor wrong."""
    natural = pd.read_csv(NATURAL, comment="#").set_index("file")["group"].to_dict()
    right, wrong = [], 0
    for pair in pairs:
        (kind, source), (other_kind, other_source) = (files[name] for name in pair)
        if source == other_source:
            right.append(other_kind if kind == "original" else kind)
        elif natural.get(source, source) != natural.get(other_source, other_source):
            wrong += 1
    recalls = {kind.__name__: right.count(kind.__name__) / PLANTS_OF_A_KIND for kind in KINDS}
    counts = {"wrong_pairs": wrong, "set_aside": len(pairs) - len(right) - wrong}
    return recalls | {"precision": round(len(right) / max(1, len(right) + wrong), 4)} | counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path, help="keeps each tool's pairs, so a rerun only scores")
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    work = options.work / ("tuning" if options.tuning else "reported")
    if not (work / "files.json").exists():
        files = build(options.photos, work / "images", options.tuning)
        (work / "files.json").write_text(json.dumps(files))
    files, table = json.loads((work / "files.json").read_text()), {}
    for name, tool in TOOLS.items():
        if not (result := work / f"{name}.json").exists():
            started = time.perf_counter()
            try:
                pairs = sorted(tool(work / "images"))
            except OSError as error:  # weights that do not download
                print(f"{name} did not run: {error}")
                continue
            result.write_text(json.dumps([pairs, round(time.perf_counter() - started)]))
        pairs, seconds = json.loads(result.read_text())
        table[name] = score(pairs, files) | {"seconds": seconds}
    print(pd.DataFrame(table, dtype=object).to_string())


if __name__ == "__main__":
    main()
