"""Plants copies among the real photos, and scores `whosthat audit` beside other tools.

    python benchmarks/audit_quality.py PHOTOS WORK_FOLDER [--tuning] [--peers PYTHON]

Thresholds were chosen on the plants of --tuning, which come from the other half of the classes.
PYTHON is that of the environment in peers.py.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from measure import processor_seconds
from peers import PEERS, audit_command, pairs_in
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
    parser.add_argument("--peers")
    options = parser.parse_args()
    work = options.work / ("tuning" if options.tuning else "reported")
    if not (work / "files.json").exists():
        files = build(options.photos, work / "images", options.tuning)
        (work / "files.json").write_text(json.dumps(files))
    files, table = json.loads((work / "files.json").read_text()), {}
    images, script = (work / "images").resolve(), Path(__file__).with_name("peers.py")
    commands = {"whosthat": audit_command(images, work.resolve(), "--no-backbone")}
    commands |= {name: [options.peers, script, name, images] for name in PEERS if options.peers}
    for name, command in commands.items():
        if not (result := work / f"{name}.json").exists():
            output, seconds = processor_seconds(command, cwd=work)
            pairs = pairs_in(json.loads(output.splitlines()[-1])["groups"])
            result.write_text(json.dumps([sorted(pairs), round(seconds)]))
        pairs, seconds = json.loads(result.read_text())
        table[name] = score(pairs, files) | {"CPU seconds": seconds}
    print(pd.DataFrame(table, dtype=object).to_string())


if __name__ == "__main__":
    main()
