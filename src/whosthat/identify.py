"""Who's that Pokémon, in any picture: choose the model, and give it what it was trained on.

Needs only the base install.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.data.folders import read_file
from whosthat.deploy.predictor import Answer, Guess, ModelStore, OnnxClassifier
from whosthat.imaging.decode import Still, UnreadableImage, image_of
from whosthat.imaging.preprocess import model_pixels
from whosthat.imaging.segment import DETAIL_SIZE, Proposal, as_noisy, outline_of, proposals
from whosthat.imaging.silhouette import silhouette_of
from whosthat.system import worker_count

__all__ = ["Answer", "Guess", "Identifier"]

Source = str | Path | bytes | Image.Image | np.ndarray

# Set on half of the species of the real sets in docs/results.md.
FAINT = -6.0  # the salience below which a region is not worth asking about
ODDS_WEIGHT, SHARPNESS = 0.25, 1.5  # of the log-odds in a rating, and of ratings in the mean
LOWEST_RATING, CLEAR = -4.3, -2.5  # of a figure at all, and of one that settles the matter
EVEN_RATING, LOGITS_PER_RATING = -3.8, 3.5
BEYOND_DOUBT = 0.98
CATCHING_UP = 1.0  # a cut whose salience is further below the first one's rating adds nothing


def _still(image: Source) -> Still:
    if isinstance(image, bytes | Image.Image):
        return Still(image)
    if isinstance(image, np.ndarray):
        return Still(image_of(image))
    return Still(read_file(Path(image).expanduser()))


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

    def __init__(self, model: OnnxClassifier, found: list[Proposal], top: int) -> None:
        """It starts with the most salient one."""
        self._model, self._top = model, top
        self._seen: list[tuple[float, np.ndarray, np.ndarray, Proposal]] = []
        self._add(found[:1])
        self._rest = [each for each in found[1:] if each.salience + CATCHING_UP > self.rating]

    def add_rest(self) -> None:
        if self._rest:
            self._add(self._rest)
        self._rest = []

    def _add(self, found: list[Proposal]) -> None:
        """A rating says how much a region looks like a silhouette, and like some species."""
        images = np.stack([_pixels(each.alpha, self._model.steps["size"]) for each in found])
        logits = self._model.logits(images)
        chances = self._model.probabilities(logits).max(axis=1).clip(1e-4, 1 - 1e-4)
        ratings = [each.salience for each in found] + ODDS_WEIGHT * np.log(chances / (1 - chances))
        self._seen += zip(ratings.tolist(), images, logits, found, strict=True)

        # Cuts of one figure lose different parts of it, so their mean beats the best of them.
        self.rating, pixels, _, cut = max(self._seen, key=lambda seen: seen[0])
        weights = [np.exp(SHARPNESS * (rating - self.rating)) for rating, *_ in self._seen]
        mean = np.average([logits for _, _, logits, _ in self._seen], axis=0, weights=weights)
        self.answer = replace(self._model.answer(pixels, self._top, mean), box=cut.box)

    @property
    def is_clear(self) -> bool:
        """Whether it is plainly a silhouette, even if the species is in doubt."""
        margin = self.answer.margin
        return self.rating > CLEAR and (self.answer.sure if margin is None else margin > 0)

    @property
    def is_beyond_doubt(self) -> bool:
        answer = self.answer
        return self.is_clear and answer.sure and answer.guesses[0].probability > BEYOND_DOUBT


class Identifier:
    """`model` is an ONNX file, `silhouette` or `colour`. By default each picture chooses."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.models = ModelStore(model)

    def _in_colour(self, still: Still, top: int) -> Answer:
        model = self.models["colour"]
        return model.answer(model_pixels(still.at(model.steps["longest_side"]), model.steps), top)

    def identify(self, image: Source, top: int = 5) -> Answer:
        """`image` is a file's path or its content, a PIL image, or an array of grey, RGB or RGBA.

        Raises `UnreadableImage`, with the reason.
        """
        answer = self._answer(still := _still(image), max(1, top))
        return replace(answer, guesses=answer.guesses[:top], note=still.note)

    def _answer(self, still: Still, top: int) -> Answer:
        if "silhouette" not in self.models:
            return self._in_colour(still, top)
        frame, model = still.at(DETAIL_SIZE), self.models["silhouette"]
        has_colour = "colour" in self.models and bool(frame.getbbox())
        if (noisy := as_noisy(frame, model.steps["size"])) is not None:
            answer = _under_noise(model, noisy, top)
            if answer.sure or frame.size == noisy.shape or not has_colour:
                return answer
            photo = self._in_colour(still, top)  # it may be a grey one
            return photo if photo.sure else answer

        found = proposals(frame)
        if not has_colour and not (found and found[0].certain):
            found.append(Proposal(outline_of(frame), FAINT))  # it may be a colour picture
        elif not found or found[0].salience < FAINT:
            return self._in_colour(still, top)
        # Each step costs more than the last, so it is left out once the answer is plain.
        figure = _Figure(model, found, top)
        if found[0].certain or figure.is_beyond_doubt:
            return figure.answer
        if figure.rating > CLEAR or not has_colour:
            figure.add_rest()
            if figure.is_clear or not has_colour:
                return figure.answer
        other = self._in_colour(still, top)
        if not (other.sure and self._is_colour(figure, other)):
            figure.add_rest()
        return other if self._is_colour(figure, other) else figure.answer

    def _is_colour(self, figure: _Figure, other: Answer) -> bool:
        """The better the figure, the further the colour model must be above its lowest logit."""
        if figure.is_beyond_doubt:
            return False
        if figure.rating < LOWEST_RATING:
            return True
        if other.margin is None or not self.models["colour"].species:
            return other.sure or (figure.answer.margin or 0) < 0
        return other.margin > LOGITS_PER_RATING * (figure.rating - EVEN_RATING)

    def identify_all(
        self, images: Iterable[Source], top: int = 5
    ) -> Iterator[Answer | UnreadableImage]:
        """In order, on all cores. A bad file gives its error in place of an answer."""

        def attempt(image: Source) -> Answer | UnreadableImage:
            try:
                return self.identify(image, top)
            except UnreadableImage as error:
                return error

        with ThreadPoolExecutor(worker_count()) as pool:
            yield from pool.map(attempt, images)
