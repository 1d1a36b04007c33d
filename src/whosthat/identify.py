"""Who's that Pokémon, in any picture: choose the model, and give it what it was trained on.

Needs only the base install.
"""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.data.folders import files_under, read_file
from whosthat.deploy.predictor import Answer, Guess, ModelStore
from whosthat.errors import printable
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.preprocess import flattened, square_pixels
from whosthat.imaging.segment import DETAIL_SIZE, Proposal, as_noisy, outline_of, proposals
from whosthat.imaging.silhouette import silhouette_of
from whosthat.system import core_count

__all__ = ["Answer", "Guess", "Identifier"]

MOST_THREADS, SPECIES = 8, 1025
# Set on half of the species of the real sets in docs/identify.md.
FAINT, CLEAR = -6.0, -4.0  # saliences: of a region not worth asking about, and of a clear one
ODDS_WEIGHT, LOWEST_RATING = 0.25, -4.8
BEYOND_DOUBT = 0.98


def _pixels(alpha: Image.Image, size: int) -> np.ndarray:
    try:
        return silhouette_of(Image.merge("LA", (alpha, alpha)), size)
    except UnreadableImage:  # nothing stands out
        return np.full((size, size), 255, np.uint8)


@dataclass(frozen=True)
class _Figure:
    """A proposal, with the silhouette model's answer to it."""

    answer: Answer
    salience: float

    @property
    def rating(self) -> float:
        """How much it looks like a silhouette, and like some species."""
        chance = min(max(self.answer.guesses[0].probability, 1e-4), 1 - 1e-4)
        return self.salience + ODDS_WEIGHT * math.log(chance / (1 - chance))

    @property
    def is_beyond_doubt(self) -> bool:
        is_sure = self.answer.sure and self.answer.guesses[0].probability > BEYOND_DOUBT
        return is_sure and self.salience > CLEAR


class Identifier:
    """`model` is an ONNX file, `silhouette` or `colour`. By default each picture chooses."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.models = ModelStore(model)

    def _figures(self, found: list[Proposal], top: int) -> list[_Figure]:
        if not found:
            return []
        model = self.models["silhouette"]
        images = np.stack([_pixels(proposal.alpha, model.steps["size"]) for proposal in found])
        answers = zip(model.answers(images, top), found, strict=True)
        return [_Figure(answer, proposal.salience) for answer, proposal in answers]

    def _in_colour(self, content: bytes, top: int, frame: Image.Image | None = None) -> Answer:
        model = self.models["colour"]
        bound = model.steps["longest_side"]
        # A large file is shrunk as it is decoded, and that must be by as much as in training.
        if frame is None or max(frame.size) >= min(2 * DETAIL_SIZE, 4 * bound):
            frame = read_still(content, bound)
        picture = flattened(frame, bound)
        return model.answer(square_pixels(picture, model.steps["size"], model.steps["trim"]), top)

    def identify(self, image: str | Path | bytes, top: int = 5) -> Answer:
        """`image` is a file's path or its content. Raises `UnreadableImage`, with the reason."""
        content = image if isinstance(image, bytes) else read_file(Path(image).expanduser())
        if "silhouette" not in self.models:
            return self._in_colour(content, top)
        frame, model = read_still(content, DETAIL_SIZE), self.models["silhouette"]
        has_colour = "colour" in self.models and bool(frame.getbbox())
        if (noisy := as_noisy(frame, model.steps["size"])) is not None:
            answer = model.answer(noisy, top)
            if answer.sure or frame.size == noisy.shape or not has_colour:
                return answer
            photo = self._in_colour(content, top, frame)  # it may be a grey one
            return photo if photo.sure else answer

        found = proposals(frame)
        if not has_colour and not (found and found[0].certain):
            found.append(Proposal(outline_of(frame), FAINT))  # it may be a colour picture
        elif not found or found[0].salience < FAINT:
            return self._in_colour(content, top, frame)
        # The cheapest step that can settle it comes first.
        (first,) = self._figures(found[:1], top)
        if found[0].certain or first.is_beyond_doubt:
            return first.answer
        other = self._in_colour(content, top, frame) if has_colour else None
        if other and other.sure:
            return other
        best = max([first, *self._figures(found[1:], top)], key=lambda figure: figure.rating)
        if other is None or best.is_beyond_doubt:
            return best.answer
        if (is_colour := self.models["colour"].recognises(other)) is None:
            is_colour = model.recognises(best.answer) is False
        return other if is_colour or best.rating < LOWEST_RATING else best.answer

    def identify_all(
        self, paths: Iterable[Path], top: int = 5
    ) -> Iterator[Answer | UnreadableImage]:
        """In order, on all cores. A bad file gives its error in place of an answer."""

        def attempt(path: Path) -> Answer | UnreadableImage:
            try:
                return self.identify(path, top)
            except UnreadableImage as error:
                return error

        with ThreadPoolExecutor(min(core_count(), MOST_THREADS)) as pool:
            yield from pool.map(attempt, paths)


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
        print(f"{printable(str(path))}: error: {error}", file=sys.stderr)


def print_answers(images: list[Path], model: str | None, top: int, as_json: bool) -> bool:
    """`whosthat identify`. Returns whether every file was answered."""
    files, answered, fewest = list(files_under(images)), True, SPECIES
    identifier = Identifier(model)
    for path, outcome in zip(files, identifier.identify_all(files, top), strict=True):
        if not isinstance(outcome, Answer):
            print_refusal(path, outcome, as_json)
            answered = False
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
