"""From a file to an answer: choose the model, and give it what it was trained on."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from whosthat.data.folders import read_file
from whosthat.identify.answers import Answer
from whosthat.identify.released import Shelf
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.picture import picture_of
from whosthat.imaging.preprocess import square_pixels
from whosthat.imaging.shadows import DETAIL_SIDE, as_noisy, find_shadow, outline_of
from whosthat.imaging.silhouette import silhouette_of
from whosthat.machine import core_count

MOST_THREADS = 8


class Identifier:
    """`model` is an ONNX file, `silhouette` or `colour`. By default each picture chooses."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.models = Shelf(model)

    def _outline(self, alpha: Image.Image, top: int) -> Answer:
        model = self.models["silhouette"]
        side = model.steps["size"]
        try:
            pixels = silhouette_of(Image.merge("LA", (alpha, alpha)), side)
        except UnreadableImage:  # nothing stands out
            pixels = np.full((side, side), 255, np.uint8)
        return model.answer(pixels, top)

    def _in_colour(self, content: bytes, top: int) -> Answer:
        model = self.models["colour"]
        picture = picture_of(content, model.steps["longest_side"])
        return model.answer(square_pixels(picture, model.steps["size"], model.steps["trim"]), top)

    def identify(self, image: str | Path | bytes, top: int = 5) -> Answer:
        """`image` is a file's path or its content. Raises `UnreadableImage`, with the reason."""
        content = image if isinstance(image, bytes) else read_file(Path(image).expanduser())
        if "silhouette" not in self.models:
            return self._in_colour(content, top)
        frame, model = read_still(content, DETAIL_SIDE), self.models["silhouette"]
        has_colour = "colour" in self.models
        if (noisy := as_noisy(frame, model.steps["size"])) is not None:
            answer = model.answer(noisy, top)
            if answer.sure or frame.size == noisy.shape or not has_colour:
                return answer
            other = self._in_colour(content, top)  # it may be a grey photo
            return other if other.sure else answer
        if (shadow := find_shadow(frame)) is None:
            if has_colour and frame.getbbox():
                return self._in_colour(content, top)
            return self._outline(outline_of(frame), top)
        answer = self._outline(shadow.alpha, top)
        if shadow.certain or answer.sure:
            return answer
        other = (
            self._in_colour(content, top) if has_colour else self._outline(outline_of(frame), top)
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
