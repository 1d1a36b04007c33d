"""`whosthat identify`: the answers as text, as JSON lines or as a table."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

from whosthat.data.folders import files_under
from whosthat.errors import WhosthatError, printable
from whosthat.identify import Answer, Identifier
from whosthat.imaging.decode import UnreadableImage
from whosthat.storage import cell_of

SPECIES = 1025


def _line(answer: Answer) -> str:
    guesses = ", ".join(f"{printable(g.label)} {g.probability:.1%}" for g in answer.guesses)
    noun = "species" if any(guess.number for guess in answer.guesses) else "classes"
    model = f"{answer.kind} model {printable(answer.model)}, {answer.classes:,} {noun}"
    if answer.reason:
        return f"not sure: {guesses} ({printable(answer.reason)})  [{model}]"
    return f"{guesses}  [{model}]"


def print_refusal(path: Path, error: UnreadableImage, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"path": str(path), "error": str(error)}))
    else:
        print(f"{printable(str(path))}: error: {printable(str(error))}", file=sys.stderr)


def table_row(outcome: Answer | UnreadableImage, top: int) -> dict[str, Any]:
    """Every row has the same columns. After the first guess, they end in `_2`, `_3` and so on."""
    suffixes = ["", *(f"_{place}" for place in range(2, top + 1))]
    guesses = [f"{key}{suffix}" for suffix in suffixes for key in ("label", "probability")]
    row: dict[str, Any] = dict.fromkeys([*guesses[:2], "sure", "reason", *guesses[2:], "error"])
    if not isinstance(outcome, Answer):
        return row | {"sure": False, "error": str(outcome)}
    values = (value for guess in outcome.guesses for value in (guess.label, guess.probability))
    row |= zip(guesses, values, strict=False)
    return row | {"sure": outcome.sure, "reason": outcome.reason}


def _print_row(row: dict[str, Any], is_first: bool) -> None:
    cells = list(map(cell_of, row.values()))
    csv.writer(sys.stdout, lineterminator="\n").writerows([row, cells] if is_first else [cells])


def print_answers(
    images: list[Path], model: str | None, top: int, as_json: bool, as_csv: bool
) -> bool:
    """Returns whether every file was answered."""
    if as_json and as_csv:
        raise WhosthatError("choose --json or --csv, not both.")
    files, answered, fewest = list(files_under(images)), True, SPECIES
    identifier = Identifier(model)
    outcomes = zip(files, identifier.identify_all(files, top), strict=True)
    for place, (path, outcome) in enumerate(outcomes):
        answered &= isinstance(outcome, Answer)
        if isinstance(outcome, Answer) and outcome.note:
            print(printable(f"{path}: {outcome.note}"), file=sys.stderr)
        if as_csv:
            name = str(path).encode(errors="backslashreplace").decode()
            _print_row({"path": name} | table_row(outcome, top), not place)
        elif not isinstance(outcome, Answer):
            print_refusal(path, outcome, as_json)
        elif as_json:
            print(json.dumps({"path": str(path), **outcome.as_json()}))
        else:
            print(f"{printable(str(path))}: {_line(outcome)}")
            if outcome.kind == "silhouette":
                fewest = min(fewest, identifier.models["silhouette"].species)
    if 0 < fewest < SPECIES:
        print(
            f"This silhouette model knows {fewest:,} species. In a clone, "
            f"`whosthat run silhouettes` makes one that knows all {SPECIES:,}.",
            file=sys.stderr,
        )
    return answered
