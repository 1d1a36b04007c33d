"""The released models on folders of real pictures: `real_pictures.py [--every N] FOLDER...`.

Constants may be tuned on every other class folder in alphabetical order, from the first. So the
rest are scored apart. A folder whose pictures show no Pokémon gives only `sure`.
"""

import argparse
from pathlib import Path

import pandas as pd

from whosthat.data.folders import files_in
from whosthat.data.species import plain_name
from whosthat.identify import Answer, Identifier
from whosthat.metrics import wilson


def answers_to(folder: Path, identifier: Identifier, every: int) -> pd.DataFrame:
    files = sorted(files_in(folder).values())[::every]
    tuned, rows = {*sorted(folder.glob("*/"))[::2]}, []
    for path, answer in zip(files, identifier.identify_all(files, top=1), strict=True):
        if isinstance(answer, Answer):
            right = plain_name(answer.guesses[0].label) == plain_name(path.parent.name)
            rows.append([path.parent in tuned, right, answer.sure, answer.kind == "silhouette"])
    return pd.DataFrame(rows, columns=["tuned", "right", "sure", "silhouette"])


def figures(answers: pd.DataFrame) -> dict[str, float]:
    low, high = wilson(answers["right"].mean(), len(answers))
    counts = {"files": len(answers), **answers[["right", "sure", "silhouette"]].sum()}
    counts["sure_and_right"] = (answers["sure"] & answers["right"]).sum()
    return counts | {"top1": answers["right"].mean(), "ci_low": low, "ci_high": high}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    options, identifier = parser.parse_args(), Identifier()
    for folder in options.folders:
        whole = answers_to(folder, identifier, options.every)
        parts = {"whole": whole, "untuned": whole[~whole["tuned"]]}
        table = pd.DataFrame({"part": name} | figures(part) for name, part in parts.items())
        print(folder.name, table.round(3).to_string(index=False), sep="\n", flush=True)
