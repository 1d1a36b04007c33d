"""Who trains, who validates and who tests.

An outline's `side` is that of its group. An image's `split` is its outline's side, except for two
noisy copies of each training outline, which ask the familiar question.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from whosthat.config.data import SplitSettings
from whosthat.data.groups import PixelReader, group_outlines
from whosthat.data.lots import lot
from whosthat.data.silhouette_set import FAMILIAR_SPLITS
from whosthat.imaging.overlap import iou, pack

WITHHELD = ["validation", "test"]


def assign_sides(labels: pd.Series, groups: pd.Series, settings: SplitSettings) -> pd.Series:
    """Each species gives up at most one group, and never its last."""
    members = pd.DataFrame({"label": labels, "group": groups}).drop_duplicates()
    labels_of = members.groupby("group")["label"].agg(set)
    group_counts = Counter(members["label"])
    sides: dict[str, str] = {}
    has_given: set[str] = set()
    for label, own in members.groupby("label")["group"]:
        for group in sorted(own, key=lambda name: lot(settings.seed, "group", name)):
            if all(group_counts[o] > 1 and o not in has_given for o in labels_of[group]):
                validates = lot(settings.seed, "side", label) < settings.validation_share
                sides[group] = "validation" if validates else "test"
                has_given |= labels_of[group]
                break
    return groups.map(lambda group: sides.get(group, "train"))


def nearest_references(
    outlines: pd.DataFrame, pixels: PixelReader, mirrors: bool = True
) -> pd.DataFrame:
    """For each withheld outline, the closest training outline of its species."""
    training, ids = (outlines["side"] == "train").to_numpy(), outlines["id"].to_numpy()
    withheld, found = outlines["side"].isin(WITHHELD).to_numpy(), []
    for rows in outlines.groupby("label").indices.values():
        packed, known = pack(pixels(rows)), training[rows]
        references, reference_ids = packed[known], ids[rows[known]]
        for row, outline in zip(rows[withheld[rows]], packed[withheld[rows]], strict=True):
            overlaps = iou(outline, references)[:, : 1 + mirrors]
            best, mirrored = np.unravel_index(overlaps.argmax(), overlaps.shape)
            found.append((ids[row], reference_ids[best], overlaps.max(), float(mirrored)))
    columns = ["outline", "nearest", "nearest_iou", "nearest_mirrored"]
    types = dict(zip(columns, [str, str, float, float], strict=True))
    return pd.DataFrame(found, columns=columns).astype(types)


def split_images(
    silhouettes: pd.DataFrame,
    noise: pd.DataFrame,
    pixels: PixelReader,
    settings: SplitSettings,
    sides: Callable[[pd.DataFrame], pd.Series] | None = None,
) -> pd.DataFrame:
    """One row for each silhouette and then each noisy image, in the order of their manifests."""
    outlines = silhouettes.assign(group=group_outlines(silhouettes, pixels, settings))
    outlines["side"] = (
        sides(outlines) if sides else assign_sides(outlines["label"], outlines["group"], settings)
    )
    inherited = (
        outlines[["id", "outline_hash", "group", "side"]]
        .rename(columns={"id": "outline"})
        .merge(nearest_references(outlines, pixels), how="left")
    )
    clean = silhouettes[["id", "label"]].assign(outline=silhouettes["id"], tier="clean")
    noisy = noise[["id", "label", "tier", "instance"]].assign(outline=noise["parent"])
    images = pd.concat([clean, noisy], ignore_index=True).merge(inherited, on="outline", how="left")

    familiar = images.pop("instance").map(FAMILIAR_SPLITS).where(images["side"] == "train")
    images["split"] = familiar.fillna(images["side"]).astype(str)
    images["far"] = (images["tier"] == "clean") & (images["nearest_iou"] < settings.far_iou)
    return images
