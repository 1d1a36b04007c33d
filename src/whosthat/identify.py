"""Who's that Pokémon, in any picture: choose the model, and give it what it was trained on.

Needs only the base install.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.data.folders import files_under, read_file
from whosthat.deploy.predictor import Answer, Guess, ModelStore
from whosthat.errors import printable
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.preprocess import flattened, square_pixels
from whosthat.imaging.segment import DETAIL_SIZE, as_noisy, outline_of, segment
from whosthat.imaging.silhouette import silhouette_of
from whosthat.system import core_count

__all__ = ["Answer", "Guess", "Identifier"]

MOST_THREADS = 8


class Identifier:
    """`model` is an ONNX file, `silhouette` or `colour`. By default each picture chooses."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.models = ModelStore(model)

    def _outline(self, alpha: Image.Image, top: int) -> Answer:
        model = self.models["silhouette"]
        image_size = model.steps["size"]
        try:
            pixels = silhouette_of(Image.merge("LA", (alpha, alpha)), image_size)
        except UnreadableImage:  # nothing stands out
            pixels = np.full((image_size, image_size), 255, np.uint8)
        return model.answer(pixels, top)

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
        has_colour = "colour" in self.models
        if (noisy := as_noisy(frame, model.steps["size"])) is not None:
            answer = model.answer(noisy, top)
            if answer.sure or frame.size == noisy.shape or not has_colour:
                return answer
            other = self._in_colour(content, top, frame)  # it may be a grey photo
            return other if other.sure else answer
        if (figure := segment(frame)) is None:
            if has_colour and frame.getbbox():
                return self._in_colour(content, top, frame)
            return self._outline(outline_of(frame), top)
        answer = self._outline(figure.alpha, top)
        if figure.certain or answer.sure:
            return answer
        other = (
            self._in_colour(content, top, frame)
            if has_colour
            else self._outline(outline_of(frame), top)
        )
        return other if other.sure else answer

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
    return f"{'' if answer.sure else 'not sure: '}{guesses}  [{model}]"


def print_refusal(path: Path, error: UnreadableImage, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"path": str(path), "error": str(error)}))
    else:
        print(f"{printable(str(path))}: error: {error}", file=sys.stderr)


def print_answers(images: list[Path], model: str | None, top: int, as_json: bool) -> bool:
    """`whosthat identify`. Returns whether every file was answered."""
    files, answered = list(files_under(images)), True
    for path, outcome in zip(files, Identifier(model).identify_all(files, top), strict=True):
        if not isinstance(outcome, Answer):
            print_refusal(path, outcome, as_json)
            answered = False
        elif as_json:
            print(json.dumps({"path": str(path), **outcome.as_json()}))
        else:
            print(f"{printable(str(path))}: {_line(outcome)}")
    return answered
