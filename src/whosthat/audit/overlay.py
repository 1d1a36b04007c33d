"""Two thumbnails laid on one another, and measures of how far they agree."""

from functools import cached_property

import cv2
import numpy as np

from whosthat.imaging.preprocess import rim

EDGE = 3.0  # grey levels a pixel from which a slope starts to count as an edge
MIDDLE = 0.19  # spread of the weights, which favour the subject over its backdrop and frame
OVERLAP, OVERLAP_OF_BOTH = 0.6, 0.2  # the least that must be shared of one picture, and of each
FLAT, SMALLEST_SUBJECT = 20, 0.05
DIFFERENT = 16  # grey levels that re-encoding does not explain
MARGIN = 0.14  # captions and logos lie there
MEAN = np.full((1, 3), 1 / 3, np.float32)


def _edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's edge: its weight from 0 to 1, and its doubled direction as a unit vector.

    Doubling makes dark on light equal to light on dark, as another background requires.
    """
    smooth = cv2.GaussianBlur(pixels, (5, 5), 0.9)
    across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=1 / 8)
    down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=1 / 8)
    xx, yy, xy = (cv2.transform(p, MEAN) for p in (across * across, down * down, across * down))
    energy, spread = xx + yy, cv2.magnitude(xx - yy, 2 * xy) + 1e-6
    return energy / (energy + EDGE**2), (xx - yy) / spread, 2 * xy / spread


def _bell(covered: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(covered)
    offsets = (np.arange(len(covered)) - places.mean()) / len(places)
    return np.exp(-((offsets / MIDDLE) ** 2) / 2).astype(np.float32)


def _eroded(mask: np.ndarray, steps: int) -> np.ndarray:
    return cv2.erode(mask, np.ones((2 * steps + 1,) * 2, np.uint8), borderValue=[0])


def _grey(pixels: np.ndarray, blur: float) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), blur)


def _texture(pixels: np.ndarray) -> np.ndarray:
    """Fine detail, at even contrast: the faint counts as much as the bold."""
    fine = _grey(pixels, 1) - _grey(pixels, 2.5)
    return fine / np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 3) + 2)


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1))


def _unexplained(source: np.ndarray, target: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Grey levels by which each pixel differs from the best change of tone and colour."""
    colours, wanted = source.reshape(-1, 3) / 255, target.reshape(-1, 3)
    terms = np.hstack([colours, colours**2, np.ones_like(colours[:, :1])])
    rows = np.flatnonzero(inside)[::7]
    x, y = terms[rows].astype(float), wanted[rows]
    for _ in range(3):  # what differs must not steer the fit
        fit = np.linalg.solve(x.T @ x + 1e-3 * np.eye(7), x.T @ y)
        kept = np.abs(x @ fit - y).sum(axis=1).argsort(kind="stable")[: int(0.85 * len(x))]
        x, y = x[kept], y[kept]
    errors = np.abs(terms @ fit.astype(np.float32) - wanted).reshape(target.shape)
    return cv2.transform(errors, MEAN) * inside


class Overlay:
    """It is made in the frame of the coarser picture."""

    def __init__(self, first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> None:
        self.transform = transform
        if (scale := abs(np.linalg.det(transform[:, :2])) ** 0.5) > 1:
            first, second, scale = second, first, 1 / scale
            transform = cv2.invertAffineTransform(transform)
        size, frame = second.shape[1::-1], np.ones(first.shape[:2], np.uint8)
        self.overlap = cv2.warpAffine(frame, transform, size, flags=cv2.INTER_NEAREST)
        count = np.count_nonzero(self.overlap)
        shares = count / self.overlap.size, count / scale**2 / frame.size
        self._covers = min(shares) > OVERLAP_OF_BOTH and max(shares) > OVERLAP
        if scale < 0.8:
            first = cv2.GaussianBlur(first, (0, 0), 0.4 / scale)
        self.ours = cv2.warpAffine(first, transform, size, borderMode=cv2.BORDER_REPLICATE)
        self.theirs = second

    @cached_property
    def _edge_maps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (ours, *our_way), (theirs, *their_way) = _edges(self.ours), _edges(self.theirs)
        parallel = our_way[0] * their_way[0] + our_way[1] * their_way[1]
        return ours, theirs, np.minimum(ours, theirs) * parallel

    def _edges_under(self, weights: np.ndarray) -> list[float]:
        """How much edge each picture has, and how much both have."""
        return [float(np.vdot(weights, each)) for each in self._edge_maps]

    @cached_property
    def _weights(self) -> np.ndarray:
        down, across = (_bell(self.overlap.max(axis=axis)) for axis in (1, 0))
        return self.overlap * down[:, None] * across

    @cached_property
    def shared_edges(self) -> float:
        """The share of one picture's edges that the other has too, for whichever has fewer."""
        if not self._covers:
            return 0
        ours, theirs, shared = self._edges_under(self._weights)
        return shared / max(min(ours, theirs), 0.05 * float(self._weights.sum()))

    def correlation(self, part: np.ndarray | None = None) -> float:
        """Brightening and tinting scale all channels alike and shift each, which leaves it at 1."""
        part = self.overlap > 0 if part is None else part
        colours = (pixels[part].astype(np.float32) for pixels in (self.ours, self.theirs))
        return _cosine(*(values - values.mean(axis=0) for values in colours))

    def texture_correlation(self) -> float:
        roots = np.sqrt(self._weights)
        return _cosine(roots * _texture(self.ours), roots * _texture(self.theirs))

    def subject_correlation(self) -> float:
        """If either picture is a subject on one flat colour: how well the other shows it."""
        found = [0.0]
        for pixels in (self.ours, self.theirs):
            colour = np.median(border := rim(pixels), axis=0)
            if (np.abs(border - colour) > FLAT).any(axis=1).mean() <= 0.2:
                subject = (np.abs(pixels - colour) > FLAT).any(axis=2) * self.overlap
                # Its rim takes on the background.
                inside = _eroded(subject, 1) > 0
                found += [self.correlation(inside)] if inside.mean() >= SMALLEST_SUBJECT else []
        return max(found)

    @cached_property
    def _residuals(self) -> list[np.ndarray]:
        """Of each picture from the other. The smaller is first: one may have lost its colours."""
        pair = [cv2.GaussianBlur(p.astype(np.float32), (0, 0), 1) for p in (self.ours, self.theirs)]
        inside = _eroded(self.overlap, 2)
        return sorted((_unexplained(a, b, inside) for a, b in (pair, pair[::-1])), key=np.sum)

    @cached_property
    def _border(self) -> np.ndarray:
        return _eroded(self.overlap, 3) > _eroded(self.overlap, 5)

    @cached_property
    def same_background(self) -> bool:
        differs = np.maximum(*self._residuals)[self._border] > DIFFERENT
        return bool(differs.size and differs.mean() < 0.3)

    def local_difference(self) -> float:
        """The largest inside the margin, in grey levels. Resampling explains some, at an edge."""
        greys, box = (_grey(p, 1) for p in (self.ours, self.theirs)), np.ones((3, 3), np.uint8)
        contrast = np.minimum(*(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, box) for grey in greys))
        inside = _eroded(self.overlap, round(MARGIN * min(self.overlap.shape)))
        return float(cv2.blur(inside * self._residuals[0] / (1 + contrast / 40), (2, 2)).max())

    def other_subject(self) -> float:
        """The share of the frame that is solid patches of something else.

        Letters are too thin for that and a caption too long, a logo lies in the margin, a new
        background reaches the border, and a recolouring keeps its edges.
        """
        if not self.same_background:
            return 0
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
        solid = cv2.morphologyEx(
            (self._residuals[0] > DIFFERENT).view(np.uint8), cv2.MORPH_OPEN, disc
        )
        count, labels, boxes, centres = cv2.connectedComponentsWithStats(solid)
        offsets, total = np.abs(centres / solid.shape[::-1] - 0.5).max(axis=1), 0
        for part in range(1, count):
            (*_, width, height, area), patch = boxes[part], labels == part
            if area < 40 or width > 3 * height or offsets[part] > 0.33 or patch[self._border].any():
                continue
            ours, theirs, shared = self._edges_under(cv2.dilate(patch.astype(np.float32), disc))
            total += area * (shared < max(0.5 * min(ours, theirs), 0.15 * max(ours, theirs)))
        return float(total / solid.size)
