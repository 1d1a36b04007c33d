"""Who's that Pokémon, in any picture: choose the model, and give it what it was trained on.

Needs only the base install.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.data.folders import files_under, read_file
from whosthat.deploy.predictor import Answer, Guess, ModelStore, OnnxClassifier
from whosthat.errors import printable
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.preprocess import flattened, square_pixels
from whosthat.imaging.segment import DETAIL_SIZE, Proposal, as_noisy, outline_of, proposals
from whosthat.imaging.silhouette import silhouette_of
from whosthat.system import core_count

__all__ = ["Answer", "Guess", "Identifier"]

MOST_THREADS, SPECIES = 8, 1025
# Set on half of the species of the real sets in docs/identify.md.
FAINT = -6.0  # the salience below which a region is not worth asking about
ODDS_WEIGHT, SHARPNESS = 0.25, 1.5  # of the log-odds in a rating, and of ratings in the mean
LOWEST_RATING, CLEAR = -4.3, -2.5  # of a figure at all, and of one that settles the matter
EVEN_RATING, LOGITS_PER_RATING = -3.8, 3.5
BEYOND_DOUBT = 0.98


def _pixels(alpha: Image.Image, size: int) -> np.ndarray:
    try:
        return silhouette_of(Image.merge("LA", (alpha, alpha)), size)
    except UnreadableImage:  # nothing stands out
        return np.full((size, size), 255, np.uint8)


def _under_noise(model: OnnxClassifier, pixels: np.ndarray, top: int) -> Answer:
    answer, needed = model.answer(pixels, top), model.card.get("noisy_sure_above", 0)
    if answer.sure and answer.guesses[0].probability <= needed:
        return replace(answer, sure=False, reason=f"under noise, a sure answer needs {needed:.2%}")
    return answer


class _Figure:
    """The silhouette model's answer to a picture, from the proposals that it has been shown."""

    def __init__(self, model: OnnxClassifier, top: int) -> None:
        self._model, self._top = model, top
        self._seen: list[tuple[float, np.ndarray, np.ndarray]] = []  # rating, pixels and logits

    def add(self, found: list[Proposal]) -> None:
        """A rating says how much a region looks like a silhouette, and like some species."""
        if found:
            images = np.stack([_pixels(each.alpha, self._model.steps["size"]) for each in found])
            logits = self._model.logits(images)
            chances = self._model.probabilities(logits).max(axis=1).clip(1e-4, 1 - 1e-4)
            ratings = [each.salience for each in found] + ODDS_WEIGHT * np.log(
                chances / (1 - chances)
            )
            self._seen += zip(ratings.tolist(), images, logits, strict=True)

    @property
    def rating(self) -> float:
        return max(rating for rating, _, _ in self._seen)

    @property
    def answer(self) -> Answer:
        """Cuts of one figure lose different parts of it, so their mean beats the best of them."""
        ratings, images, logits = map(np.array, zip(*self._seen, strict=True))
        weights = np.exp(SHARPNESS * (ratings - ratings.max()))
        mean = np.average(logits, axis=0, weights=weights)
        return self._model.answer(images[ratings.argmax()], self._top, mean)

    @property
    def is_beyond_doubt(self) -> bool:
        answer = self.answer
        return self.rating > CLEAR and answer.sure and answer.guesses[0].probability > BEYOND_DOUBT


class Identifier:
    """`model` is an ONNX file, `silhouette` or `colour`. By default each picture chooses."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.models = ModelStore(model)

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
            answer = _under_noise(model, noisy, top)
            if answer.sure or frame.size == noisy.shape or not has_colour:
                return answer
            photo = self._in_colour(content, top, frame)  # it may be a grey one
            return photo if photo.sure else answer

        found, figure = proposals(frame), _Figure(model, top)
        if not has_colour and not (found and found[0].certain):
            found.append(Proposal(outline_of(frame), FAINT))  # it may be a colour picture
        elif not found or found[0].salience < FAINT:
            return self._in_colour(content, top, frame)
        # Each step costs more than the last, so it is left out once the answer is plain.
        figure.add(found[:1])
        if found[0].certain or figure.is_beyond_doubt:
            return figure.answer
        other = self._in_colour(content, top, frame) if has_colour else None
        if other and other.sure and self._is_colour(figure, other):
            return other
        figure.add(found[1:])
        return other if other and self._is_colour(figure, other) else figure.answer

    def _is_colour(self, figure: _Figure, other: Answer) -> bool:
        """The better the figure, the further the colour model must be above its lowest logit."""
        if figure.is_beyond_doubt:
            return False
        if figure.rating < LOWEST_RATING:
            return True
        if (lowest := self.models["colour"].card.get("lowest_logit")) is None:
            return other.sure or self.models["silhouette"].recognises(figure.answer) is False
        return bool(other.logit - lowest > LOGITS_PER_RATING * (figure.rating - EVEN_RATING))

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
