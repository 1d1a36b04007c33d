"""Segmenting a figure from a picture as people have it: any colours, margins, scene or caption."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from whosthat.imaging.components import Components
from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import laid_on, rim

SURVEY_SIZE, DETAIL_SIZE = 224, 512
COLOURS, RARE = 6, 0.002  # the flat colours that are tried; the share below which one is not
SAME = 22  # distance within which two colours are one, for all that JPEG does to them
DARK = 100  # the luma that a figure in a scene stays below
SMALLEST = 0.012, 0.003  # a figure's share of the picture: in a scene, and on a plain page
Colour = tuple[int, ...]
BUSY, BOXY = 0.25, 0.95  # share of the edge that is not background; share of its box that it fills


@dataclass(frozen=True)
class Segment:
    alpha: Image.Image
    certain: bool  # if not, it may be the dark part of a colour picture


class _Candidate(NamedTuple):
    """The first three fields rank it."""

    alone: bool  # on a plain page
    is_dark: bool
    bulk: int
    colour: Colour
    contrast: float
    box: tuple[int, int, int, int]
    litter: float  # share of what is on its page that is not part of it


def _distance(picture: Image.Image, colour: Colour) -> Image.Image:
    """Luma alone would hide blue on black, and yellow on white."""
    differences = ImageChops.difference(picture, Image.new("RGB", picture.size, colour))
    return differences.convert("L", (0.33, 0.42, 0.25, 0))


def _grown(mask: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        before, mask = mask, mask.copy()
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def _off_background(picture: Image.Image) -> Image.Image:
    """The distance from the colour of the picture's edge."""
    return _distance(picture, tuple(np.median(rim(np.asarray(picture)), axis=0).astype(int)))


def _shrunk(picture: Image.Image, size: int) -> Image.Image:
    return picture.reduce(-(-max(picture.size) // size))


def _flat_colours(survey: Image.Image) -> Iterator[Colour]:
    """The commonest colours of even areas."""
    steps = ImageChops.difference(survey, ImageChops.offset(survey, 1, 1)).convert("L")
    even = np.asarray(survey)[::2, ::2][np.asarray(steps)[::2, ::2] < 8].astype(np.int16)
    least = max(4, RARE * survey.width * survey.height / 4)
    for _ in range(COLOURS):
        cells = (even >> 4) @ np.array([256, 16, 1], np.int16)
        if len(even) < least or len(own := even[cells == np.bincount(cells).argmax()]) < least / 2:
            return
        yield tuple(colour := own.mean(axis=0).round().astype(int).tolist())
        even = even[np.abs(even - np.array(colour, np.int16)).sum(axis=1) > 3 * SAME]


def _without_margins(picture: Image.Image) -> Image.Image:
    survey = _shrunk(picture, SURVEY_SIZE)
    changes = np.asarray(_off_background(survey)) > 6
    box = Image.fromarray(changes).getbbox()
    return picture if box is None else _around(picture, box, survey.size, 0.1)


def _around(
    picture: Image.Image, box: tuple[int, ...], of: tuple[int, int], margin: float
) -> Image.Image:
    """The part of the picture around a box that was found in a smaller copy."""
    room = 4 + margin * max(box[2] - box[0], box[3] - box[1])
    edges = (np.add(box, [-room, -room, room, room]) * picture.width / of[0]).round()
    return picture.crop(tuple(edges.clip(0, picture.size * 2).astype(int).tolist()))


def figure_alone(alpha: Image.Image, pure: np.ndarray | None = None) -> Image.Image | None:
    pixels = np.asarray(alpha)
    if (figure := Components(pixels >= 128).figure(pure)) is None:
        return None
    return Image.fromarray(pixels * _grown(figure, 1))


def _is_detail(survey: Image.Image, figure: np.ndarray, ring: np.ndarray) -> bool:
    """Whether a flat part belongs to a drawing that stands on a plain page, as its wing or eye."""
    ink = np.asarray(_off_background(survey)) > SAME
    if rim(ink).mean() > 0.3 or ink[ring].mean() < 0.15:  # no such page, or the figure is on it
        return False
    if ink[ink.any(axis=1)][:, ink.any(axis=0)].mean() > 0.9:  # a scene in a frame
        return False
    return bool(ink[ring].mean() < 0.97 or figure.sum() < 0.15 * ink.sum())


def _candidate(survey: Image.Image, colour: Colour) -> _Candidate | None:
    """A figure of any colour on a plain page, or a dark one in any scene."""
    distance = np.asarray(_distance(survey, colour))
    if (rim(distance) < SAME).mean() > 0.9 and (distance < SAME).mean() > 0.4:  # the page itself
        return None
    figure = Components(distance < 2 * SAME).figure(distance < SAME)
    if figure is None or (on_rim := rim(figure).mean()) > 0.3:
        return None
    inside, near = distance[~_grown(~figure, 2)], _grown(edge := _grown(figure, 3), 2)
    ring, pixels = near ^ edge, np.asarray(survey)
    if not (inside.size and ring.any()) or np.mean(inside < SAME) < 0.9:
        return None
    page, edges = (np.median(part, axis=0) for part in (pixels[ring], rim(pixels)))
    if np.abs(page - edges).max() < 3 * SAME:  # a blurred figure darkens its ring
        page = edges
    off_page = np.asarray(_distance(survey, tuple(page.astype(int))))
    on_plain = bool(np.mean(off_page[ring] < SAME) > 0.85)
    contrast = float(np.quantile(distance[ring], 0.5 if on_plain else 0.2))
    ink = off_page > max(SAME, contrast / 5)
    litter = np.sum(ink & ~near) / max(1, ink.sum())
    left, top, right, bottom = box = Image.fromarray(figure).getbbox() or (0, 0, *survey.size)
    interior = ~_grown(~ink, 2 if on_plain else 4)
    shading = (interior & (distance > contrast / 2))[top:bottom, left:right]
    if litter < 0.5 and shading.sum() > 0.02 * figure.sum():
        return None
    if litter > 0.05 and _is_detail(survey, figure, ring):  # a blurred edge leaves no litter
        return None
    alone = bool(on_plain and litter < 0.1)
    is_dark = bool(np.dot(colour, [0.299, 0.587, 0.114]) < DARK)
    stands_out = on_rim < 0.03 and figure.mean() > SMALLEST[on_plain] and (on_plain or is_dark)
    if contrast < (2 if alone else 2.5) * SAME or not (alone or stands_out):
        return None
    return _Candidate(alone, is_dark, inside.size, colour, contrast, box, litter)


def _in_opaque(picture: Image.Image) -> Segment | None:
    picture = _without_margins(picture)
    survey = _shrunk(picture, SURVEY_SIZE)
    colours = list(_flat_colours(survey))
    best = max(filter(None, (_candidate(survey, colour) for colour in colours)), default=None)
    if best is None:
        return None
    contrast = best.contrast
    if not best.alone:  # the scene's other colours must stay outside the edge
        picture = _around(picture, best.box, survey.size, 0.8)
        others = _distance(Image.fromarray(np.array([colours], np.uint8)), best.colour).tobytes()
        contrast = min([contrast, *(1.6 * other for other in others if other > 2.5 * SAME)])
    # Half-way between the figure's colour and its surroundings is the edge.
    levels = np.clip(255 * (1 - np.arange(256) / contrast), 0, 255).round().astype(int).tolist()
    distance = _distance(_shrunk(picture, 3 * DETAIL_SIZE // 2), best.colour)
    if best.alone and not best.litter:
        return Segment(distance.point(levels), True)
    pure = None if best.alone else np.asarray(distance) < SAME
    alpha = figure_alone(distance.point(levels), pure)
    return Segment(alpha, best.alone) if alpha else None


def segment(frame: Image.Image) -> Segment | None:
    """A figure of one flat colour. `frame` is RGBA."""
    alpha = frame.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return _in_opaque(frame.convert("RGB"))
    step = 1 + max(frame.size) // SURVEY_SIZE
    pixels = np.asarray(frame)[::step, ::step]
    solid = pixels[pixels[..., 3] >= 128][:, :3].astype(np.int16)
    colour = np.median(solid, axis=0) if len(solid) else np.zeros(3)
    is_flat = np.sum(np.abs(solid - colour).max(axis=1) < SAME) > 0.98 * len(solid)
    if is_flat and (figure := figure_alone(_shrunk(alpha.crop(alpha.getbbox()), 2 * DETAIL_SIZE))):
        return Segment(figure, True)
    # A white figure would vanish on white. A window with clear corners is a page already.
    is_white_figure = colour.min() > 200 and 2 * len(solid) < pixels[..., 0].size
    found = _in_opaque(laid_on("black" if is_white_figure else "white", frame))
    return Segment(found.alpha, False) if found else None  # it has more than one colour


def outline_of(frame: Image.Image) -> Image.Image:
    """For a colour picture that must become a silhouette: all that is not its background."""
    if (alpha := frame.getchannel("A")).getextrema() != (255, 255):
        return alpha
    return _off_background(frame.convert("RGB")).point(lambda level: 255 * (level > SAME))


def as_noisy(frame: Image.Image, size: int) -> np.ndarray | None:
    """The pixels of an image like the pipeline's noisy ones: square, grey, and nowhere even."""
    if abs(frame.width - frame.height) > 0.03 * frame.width:
        return None
    pixels = np.asarray(frame.resize((size, size), Image.Resampling.NEAREST)).astype(np.int16)
    if pixels[..., 3].min() < 255 or np.abs(np.diff(pixels[..., :3])).mean() > 2:
        return None
    if np.mean((np.diff(pixels[1:, :, 0]) == 0) & (np.diff(pixels[:, 1:, 0], axis=0) == 0)) > 0.25:
        return None
    return np.asarray(frame.convert("L").resize((size, size), Image.Resampling.BILINEAR))


def _is_box(alpha: Image.Image) -> bool:
    return bool(np.mean(np.asarray(alpha.crop(alpha.getbbox())) >= 128) > BOXY)


def subject_of(frame: Image.Image) -> Image.Image:
    """A silhouette, a cut-out, or the largest thing on a plain page. `frame` is RGBA."""
    if (found := segment(frame)) and found.certain:
        return found.alpha
    if not _is_box(alpha := frame.getchannel("A")):
        return alpha
    outline = outline_of(laid_on("white", frame).convert("RGBA"))
    figure = figure_alone(outline) if np.mean(rim(np.asarray(outline)) > 0) <= BUSY else None
    if figure is None or _is_box(figure):
        raise UnreadableImage("it needs one subject on a transparent or plain background")
    return figure
