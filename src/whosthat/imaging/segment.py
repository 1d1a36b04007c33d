"""Proposals for the figure in a picture. The silhouette model chooses among them.

A silhouette is a large region of nearly one colour, with a sharp edge. Nothing here knows which
colour, or what stands around it: each even patch is grown at several tolerances.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from whosthat.imaging.components import Components, eroded, filled, grown, labelled
from whosthat.imaging.decode import UnreadableImage
from whosthat.imaging.preprocess import laid_on, rim

SURVEY_SIZE, DETAIL_SIZE = 240, 480
SAME = 22  # distance within which two colours are one, for all that JPEG does to them
EVEN = 1, 6  # the largest step between neighbours in a patch: in clean video, and in a JPEG file
SEEDS, SMALLEST_SEED, SMALLEST_FIGURE = 5, 0.001, 0.003  # the last two are shares of the picture
TOLERANCES = 1, 3, 8, 16, 32, 64, 112
BACKDROP = 0.1  # a region that takes more of the picture's edge is no figure
THREAD = 3  # pixels
OUTLINE = 0.02  # its width, as a share of the root of the figure's area
# Salience is the logarithm of a region's share of the picture, less these times its faults.
BLUR, UNEVENNESS, HOLES = 6.0, 0.04, 4.0
CUT_OFF, LIGHTER = 2.0, 1.0  # for touching the picture's edge, and outshining what lies around it
REACH = 2.5  # how far below the highest salience a proposal may lie
VARIANTS = 4, 2, 1, 1  # the most proposals from the best seed, and from the next ones
ALIKE = 0.04  # regions of one seed whose areas differ by less are one
BUSY, BOXY = 0.25, 0.95  # share of the edge that is not background; share of its box that it fills

Colour = tuple[int, ...]
Places = tuple[np.ndarray, np.ndarray]
Edges = tuple[int, int, int, int]  # left, top, right and bottom
Box = tuple[float, ...]  # the same, as shares of the picture
WHOLE: Box = (0, 0, 1, 1)


@dataclass(frozen=True)
class Proposal:
    alpha: Image.Image
    salience: float = 0
    certain: bool = False  # the picture holds nothing else, so it is no part of a colour picture
    window: Box = WHOLE  # the part of the picture that `alpha` covers

    @property
    def box(self) -> Box | None:
        """Around the figure."""
        if not (edges := self.alpha.point(lambda level: level // 128).getbbox()):
            return None
        start, end = np.reshape(self.window, (2, 2))
        corners = start + (end - start) * np.reshape(edges, (2, 2)) / self.alpha.size
        return tuple(corners.ravel().round(4).tolist())


class _Region(NamedTuple):
    salience: float
    mask: np.ndarray
    tolerance: int


def _distance(picture: Image.Image, other: Image.Image | Colour) -> np.ndarray:
    """The largest difference of a channel. Luma would hide blue on black, and yellow on white."""
    other = Image.new("RGB", picture.size, other) if isinstance(other, tuple) else other
    red, green, blue = ImageChops.difference(picture, other).split()
    return np.asarray(ImageChops.lighter(ImageChops.lighter(red, green), blue))


def _median(pixels: np.ndarray) -> Colour:
    return tuple(np.median(pixels[:: 1 + len(pixels) // 2000], axis=0).astype(int).tolist())


def _are_alike(colour: Colour, other: Colour) -> bool:
    return max(abs(first - second) for first, second in zip(colour, other, strict=True)) < SAME / 2


def _off_background(picture: Image.Image) -> np.ndarray:
    """The distance from the colour of the picture's edge."""
    return _distance(picture, _median(rim(np.asarray(picture))))


def _shrunk(picture: Image.Image, size: int) -> Image.Image:
    return picture.reduce(-(-max(picture.size) // size))


def _shares(edges: Edges | None, picture: Image.Image) -> Box:
    return tuple(np.divide(edges, picture.size * 2)) if edges else WHOLE


def _inside_margins(picture: Image.Image) -> Edges | None:
    survey = _shrunk(picture, SURVEY_SIZE)
    if (box := Image.fromarray(_off_background(survey) > 6).getbbox()) is None:
        return None
    room = 4 + 0.1 * max(box[2] - box[0], box[3] - box[1])
    edges = (np.add(box, [-room, -room, room, room]) * picture.width / survey.width).round()
    return tuple(edges.clip(0, picture.size * 2).astype(int).tolist())


def _alpha(distance: np.ndarray, edge: float) -> Image.Image:
    """Half opaque at the distance `edge`, so that a soft edge keeps its place within a pixel."""
    levels = np.clip(255 * (1 - np.arange(256) / (2 * edge)), 0, 255).round().astype(int)
    return Image.fromarray(distance).point(levels.tolist())


def _only(alpha: Image.Image, mask: np.ndarray) -> Image.Image:
    return Image.fromarray(np.asarray(alpha) * grown(mask, 1))


def figure_alone(alpha: Image.Image) -> Image.Image | None:
    """Without captions, frames and far dust."""
    figure = Components(np.asarray(alpha) >= 128).figure()
    return None if figure is None else _only(alpha, figure)


def _on_plain_page(picture: Image.Image) -> Proposal | None:
    """The figure of a picture that has two colours, and what lies between them at their edges."""
    pixels, off_page = np.asarray(picture), _off_background(picture)
    ink = off_page > max(SAME, int(off_page.max()) // 2)
    if not (inside := eroded(ink, 1)).any():
        return None
    off_ink, contrast = _distance(picture, _median(pixels[inside])), np.median(off_page[inside])
    is_neither = np.minimum(off_page, off_ink) > max(SAME, contrast / 5)
    if np.sum(is_neither & (eroded(ink, 2) | ~grown(ink, 2))) > 0.01 * ink.sum():
        return None
    alpha = figure_alone(_alpha(off_ink, contrast / 2))
    if alpha is None or np.mean(rim(np.asarray(alpha)) >= 128) > BUSY:
        return None
    return Proposal(alpha, certain=True)


def _seeds(picture: Image.Image) -> Iterator[tuple[Colour, Places]]:
    """The largest even patches that are no backdrop: the colour of each, and where it lies."""
    step = -(-max(picture.size) // SURVEY_SIZE)
    pixels = np.asarray(survey := picture.reduce(step))
    changes = np.maximum(
        *(_distance(survey, ImageChops.offset(survey, *d)) for d in [(1, 0), (0, 1)])
    )
    for even in EVEN:
        patches = labelled(changes <= even, 4)
        areas, edge = np.bincount(patches.ravel()), rim(patches)
        areas[0] = areas[np.bincount(edge, minlength=len(areas)) > BACKDROP / 2 * len(edge)] = 0
        areas[areas < max(6, SMALLEST_SEED * patches.size)] = 0
        areas[edge] //= 8  # a figure is seldom cut off
        taken: list[Colour] = []
        for patch in np.argsort(-areas, kind="stable")[: 4 * SEEDS]:
            if len(taken) == SEEDS or not areas[patch]:
                break
            rows, columns = np.nonzero(patches == patch)
            colour = _median(pixels[rows, columns])
            if sum(_are_alike(colour, other) for other in taken) < 2:  # rays and tiles are many
                taken.append(colour)
                yield colour, (step * rows, step * columns)


def _part_at(mask: np.ndarray, seed: Places) -> np.ndarray | None:
    """The connected part that holds most of the seed, unless it is a backdrop."""
    parts = labelled(mask)
    votes = np.bincount(parts[seed], minlength=2)[1:]
    if not votes.any() or np.mean(rim(parts) == 1 + votes.argmax()) > BACKDROP:
        return None
    return parts == 1 + votes.argmax()


def _salience(mask: np.ndarray, distance: np.ndarray, tolerance: int, luma: np.ndarray) -> float:
    if (area := np.count_nonzero(mask)) < SMALLEST_FIGURE * mask.size:
        return -np.inf
    share, (left, top, right, bottom) = area / mask.size, Image.fromarray(mask).getbbox() or [0] * 4
    box = np.s_[max(0, top - 4) : bottom + 4, max(0, left - 4) : right + 4]
    is_cut_off, mask, distance, luma = rim(mask).any(), mask[box], distance[box], luma[box]
    ring, core = grown(near := grown(mask, 2), 1) ^ near, eroded(mask, 2)
    outside, inside = distance[ring], distance[core]
    whole = np.count_nonzero(filled(mask))
    if not (outside.size and inside.size) or whole > BOXY * (right - left) * (bottom - top):
        return -np.inf
    blur = np.mean(outside <= 1.5 * tolerance + 2)
    unevenness = np.searchsorted(np.bincount(inside).cumsum(), 0.95 * inside.size)
    faults = BLUR * blur + UNEVENNESS * unevenness + HOLES * (whole / area - 1)
    faults += CUT_OFF * is_cut_off + LIGHTER * (luma[core].mean() > luma[ring].mean())
    return float(np.log(share) - faults)


def _regions(distance: np.ndarray, seed: Places) -> Iterator[tuple[np.ndarray, int]]:
    """Masks around a seed, each with its tolerance, until they run into the backdrop."""
    area = 0
    for tolerance in TOLERANCES:
        if not (near := distance <= tolerance)[seed].any():
            continue
        whole, before = _part_at(near, seed), area
        area = 0 if whole is None else int(np.count_nonzero(whole))
        if whole is not None:
            if area < SMALLEST_FIGURE * near.size:
                continue
            yield whole, tolerance
            if area < (1 + ALIKE) * before:
                continue
        # A caption or a backdrop of the same colour may hang on by a thread, which erosion cuts.
        if (core := _part_at(eroded(near, THREAD), seed)) is not None:
            cut = grown(core, THREAD + 2) & near
            if not area or np.count_nonzero(cut) < 0.95 * area:
                yield cut, tolerance
        elif not area:
            return


def _outlined(mask: np.ndarray) -> Image.Image:
    """A line that is drawn around a figure belongs to it, but has another colour."""
    width = max(1, round(OUTLINE * np.count_nonzero(mask) ** 0.5))
    return Image.fromarray(grown(mask, width)).convert("L")


def _variants(regions: list[_Region], distance: np.ndarray, is_best: bool) -> Iterator[Proposal]:
    """Of one seed's regions: the most salient, that with its loose parts, and those that differ."""
    areas: list[int] = []
    for salience, mask, tolerance in sorted(regions, key=lambda region: -region.salience):
        area = int(np.count_nonzero(mask))
        if any(abs(area - other) < ALIKE * area for other in areas):
            continue
        yield Proposal(_only(alpha := _alpha(distance, tolerance + 0.5), mask), salience)
        if not areas and is_best:
            yield Proposal(_outlined(mask), salience)
        if not areas and (loose := Components(distance <= tolerance).beside(mask)).any():
            yield Proposal(_only(alpha, mask | loose), salience)
        areas.append(area)


def _in_scene(picture: Image.Image) -> list[Proposal]:
    grown_seeds, covered = [], list[tuple[Colour, np.ndarray]]()
    luma = np.asarray(picture.convert("L"))
    for colour, seed in _seeds(picture):
        if any(_are_alike(colour, other) and mask[seed].mean() > 0.5 for other, mask in covered):
            continue
        distance = _distance(picture, colour)
        regions = [
            _Region(_salience(mask, distance, tolerance, luma), mask, tolerance)
            for mask, tolerance in _regions(distance, seed)
        ]
        covered += [(colour, region.mask) for region in regions if region.tolerance <= SAME]
        grown_seeds.append((max((r.salience for r in regions), default=-np.inf), regions, distance))
    grown_seeds.sort(key=lambda entry: -entry[0])
    lowest = grown_seeds[0][0] - REACH if grown_seeds else 0
    found: list[Proposal] = []
    for (_, regions, distance), most in zip(grown_seeds, VARIANTS, strict=False):
        within = [region for region in regions if region.salience > lowest]
        found += islice(_variants(within, distance, is_best=not found), most)
    return found


def _in_opaque(picture: Image.Image) -> list[Proposal]:
    inner = _shrunk(picture.crop(edges := _inside_margins(picture)), DETAIL_SIZE)
    found = [alone] if (alone := _on_plain_page(inner)) else _in_scene(inner)
    return [replace(each, window=_shares(edges, picture)) for each in found]


def proposals(frame: Image.Image) -> list[Proposal]:
    """The most salient first. `frame` is RGBA."""
    alpha = frame.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return _in_opaque(frame.convert("RGB"))
    step = 1 + max(frame.size) // SURVEY_SIZE
    pixels = np.asarray(frame)[::step, ::step]
    solid = pixels[pixels[..., 3] >= 128][:, :3].astype(np.int16)
    colour = np.median(solid, axis=0) if len(solid) else np.zeros(3)
    is_flat = np.sum(np.abs(solid - colour).max(axis=1) < SAME) > 0.98 * len(solid)
    if is_flat and (figure := figure_alone(_shrunk(alpha.crop(alpha.getbbox()), 2 * DETAIL_SIZE))):
        return [Proposal(figure, certain=True, window=_shares(alpha.getbbox(), frame))]
    # A white figure would vanish on white. A window with clear corners is a page already.
    is_white_figure = colour.min() > 200 and 2 * len(solid) < pixels[..., 0].size
    found = _in_opaque(laid_on("black" if is_white_figure else "white", frame))
    return [replace(each, certain=False) for each in found]  # it has more than one colour


def outline_of(frame: Image.Image) -> Image.Image:
    """For a colour picture that must become a silhouette: all that is not its background."""
    if (alpha := frame.getchannel("A")).getextrema() != (255, 255):
        return alpha
    return Image.fromarray(_off_background(frame.convert("RGB")) > SAME).convert("L")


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
    if (found := proposals(frame)) and found[0].certain:
        return found[0].alpha
    if not _is_box(alpha := frame.getchannel("A")):
        return alpha
    outline = outline_of(laid_on("white", frame).convert("RGBA"))
    figure = figure_alone(outline) if np.mean(rim(np.asarray(outline)) > 0) <= BUSY else None
    if figure is None or _is_box(figure):
        raise UnreadableImage("it needs one subject on a transparent or plain background")
    return figure
