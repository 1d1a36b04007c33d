"""`whosthat identify`."""

import json
import sys
from pathlib import Path

from whosthat.data.folders import files_under
from whosthat.errors import printable
from whosthat.identify import Answer, Identifier


def _line(answer: Answer) -> str:
    guesses = ", ".join(f"{printable(g.label)} {g.probability:.1%}" for g in answer.guesses)
    noun = "species" if any(guess.number for guess in answer.guesses) else "classes"
    model = f"{answer.kind} model {printable(answer.model)}, {answer.classes:,} {noun}"
    return f"{'' if answer.sure else 'not sure: '}{guesses}  [{model}]"


def identify(images: list[Path], model: str | None, top: int, as_json: bool) -> bool:
    """Returns whether every file was answered."""
    files, answered = list(files_under(images)), True
    for path, outcome in zip(files, Identifier(model).identify_all(files, top), strict=True):
        if not isinstance(outcome, Answer):
            answered = False
        if as_json:
            facts = outcome.as_json() if isinstance(outcome, Answer) else {"error": str(outcome)}
            print(json.dumps({"path": str(path), **facts}))
        elif isinstance(outcome, Answer):
            print(f"{printable(str(path))}: {_line(outcome)}")
        else:
            print(f"{printable(str(path))}: error: {outcome}", file=sys.stderr)
    return answered
