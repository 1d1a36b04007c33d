"""The split of silhouettes: groups of outlines that overlap, and one withheld from each species.

An image is in the split of its outline, except for two noisy copies of each training outline, which
ask the familiar question.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from whosthat.config.data import SplitSettings, TrialSplit
from whosthat.data.dataset import FAMILIAR_SPLITS, UNUSED, named_sets, split_table, stable_hash
from whosthat.errors import WhosthatError
from whosthat.imaging.silhouette import iou, pack

PixelReader = Callable[[np.ndarray], np.ndarray]
WITHHELD = ["validation", "test"]


def group_outlines(
    outlines: pd.DataFrame, pixels: PixelReader, settings: SplitSettings
) -> pd.Series:
    """Each outline's group, named after the smallest id in it."""
    groups = DisjointSet(range(len(outlines)))
    _join_equal(groups, outlines["outline_hash"])
    if settings.grouping == "near":
        _join_equal(groups, outlines["parent"])
        mirror_blind = [0] * len(outlines)
        names: dict[bytes, int] = {}
        for rows in outlines.groupby("label").indices.values():
            packed = pack(pixels(rows))
            _join_overlapping(groups, rows.tolist(), packed, settings.group_iou)
            for row, (bits, mirrored) in zip(rows, packed, strict=True):
                mirror_blind[row] = names.setdefault(min(bits.tobytes(), mirrored.tobytes()), row)
        _join_equal(groups, mirror_blind)
    roots = np.array([groups[row] for row in range(len(outlines))])
    return outlines["id"].groupby(roots).transform("min")


def _join_equal(groups: DisjointSet, keys: Iterable[Hashable]) -> None:
    first: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        groups.merge(row, first.setdefault(key, row))


def _join_overlapping(
    groups: DisjointSet, rows: list[int], packed: np.ndarray, threshold: float
) -> None:
    """One outline at a time against the earlier ones outside its group: no matrix of all pairs."""
    roots = np.array([groups[row] for row in rows])
    for place, row in enumerate(rows):
        others = np.flatnonzero(roots[:place] != roots[place])
        close = others[iou(packed[place], packed[others]).max(axis=1) >= threshold]
        for root in set(roots[close].tolist()):
            groups.merge(row, root)
            roots[roots == root] = roots[place]


def assign_splits(labels: pd.Series, groups: pd.Series, settings: SplitSettings) -> pd.Series:
    """Each species gives up at most one group, and never its last."""
    members = pd.DataFrame({"label": labels, "group": groups}).drop_duplicates()
    labels_of = members.groupby("group")["label"].agg(set)
    group_counts = Counter(members["label"])
    splits: dict[str, str] = {}
    has_given: set[str] = set()
    for label, own in members.groupby("label")["group"]:
        for group in sorted(own, key=lambda name: stable_hash(settings.seed, "group", name)):
            if all(group_counts[o] > 1 and o not in has_given for o in labels_of[group]):
                validates = stable_hash(settings.seed, "side", label) < settings.validation_share
                splits[group] = "validation" if validates else "test"
                has_given |= labels_of[group]
                break
    return groups.map(lambda group: splits.get(group, "train"))


def nearest_references(
    outlines: pd.DataFrame, pixels: PixelReader, mirrors: bool = True
) -> pd.DataFrame:
    """For each withheld outline, the closest training outline of its species."""
    training, ids = (outlines["split"] == "train").to_numpy(), outlines["id"].to_numpy()
    withheld, found = outlines["split"].isin(WITHHELD).to_numpy(), []
    for rows in outlines.groupby("label").indices.values():
        packed, known = pack(pixels(rows)), training[rows]
        references, reference_ids = packed[known], ids[rows[known]]
        for row, outline in zip(rows[withheld[rows]], packed[withheld[rows]], strict=True):
            overlaps = iou(outline, references)[:, : 1 + mirrors]
            best, mirrored = np.unravel_index(overlaps.argmax(), overlaps.shape)
            found.append((ids[row], reference_ids[best], overlaps.max(), float(mirrored)))
    columns = ["parent", "nearest", "nearest_iou", "nearest_mirrored"]
    types = dict(zip(columns, [str, str, float, float], strict=True))
    return pd.DataFrame(found, columns=columns).astype(types)


def split_outlines(
    silhouettes: pd.DataFrame,
    noise: pd.DataFrame,
    pixels: PixelReader,
    settings: SplitSettings,
    trial: TrialSplit | None = None,
) -> pd.DataFrame:
    """One row for each silhouette and then each noisy image, in the order of their manifests."""
    outlines = silhouettes.assign(group=group_outlines(silhouettes, pixels, settings))
    outlines["split"] = (
        _trial_splits(outlines, trial, settings)
        if trial
        else assign_splits(outlines["label"], outlines["group"], settings)
    )
    inherited = (
        outlines[["id", "group", "split"]]
        .rename(columns={"id": "parent", "split": "parent_split"})
        .merge(nearest_references(outlines, pixels), how="left")
    )
    clean = silhouettes[["id", "label"]].assign(
        parent=silhouettes["id"], role="original", tier="clean"
    )
    noisy = noise[["id", "label", "parent", "tier", "instance"]].assign(role="noisy")
    images = pd.concat([clean, noisy], ignore_index=True).merge(inherited, on="parent", how="left")
    familiar = images["instance"].map(FAMILIAR_SPLITS).where(images["parent_split"] == "train")
    images["split"] = familiar.fillna(images["parent_split"]).astype(str)
    images["far"] = (images["tier"] == "clean") & (images["nearest_iou"] < settings.far_iou)
    return split_table(images.assign(item=images.index))


def new_species(labels: pd.Series, trial: TrialSplit, seed: int) -> list[str]:
    """Draws with other numbers share no species, so one can tune what another tests."""
    drawn = sorted(set(labels), key=lambda label: stable_hash(seed, "new", label))
    end = trial.new_species * trial.draw
    if end >= len(drawn):
        raise WhosthatError(f"`new_species` times `draw` must stay below {len(drawn)} species.")
    return drawn[end - trial.new_species : end]


def barred(outlines: pd.DataFrame, trial: TrialSplit, seed: int) -> pd.Series:
    """The outlines that may neither train nor validate."""
    styles, known = outlines["style"], sorted(set(outlines["style"]))
    if unknown := sorted({*trial.styles, *trial.test_styles} - set(known)):
        raise WhosthatError(f"there is no style `{unknown[0]}`; there are {', '.join(known)}.")
    is_new = outlines["label"].isin(new_species(outlines["label"], trial, seed))
    return is_new | ~styles.isin(trial.styles or known) | styles.isin(trial.test_styles)


def _trial_splits(outlines: pd.DataFrame, trial: TrialSplit, settings: SplitSettings) -> pd.Series:
    used = outlines[~barred(outlines, trial, settings.seed)]
    splits = assign_splits(used["label"], used["group"], settings).reindex(outlines.index)
    if trial.test_styles:  # a near duplicate of another style's outline would be no test
        is_novel = outlines["label"].isin(used["label"]) & ~outlines["group"].isin(used["group"])
        is_tested = is_novel & outlines["style"].isin(trial.test_styles)
        splits = splits.replace("test", "train").mask(is_tested, "test")
    return splits.fillna(UNUSED)


def _size(images: pd.DataFrame) -> dict[str, int]:
    return {"images": len(images), "species": images["label"].nunique()}


def summarise_outlines(images: pd.DataFrame) -> dict[str, Any]:
    images = images[images["split"] != UNUSED]
    outlines, training = images[images["tier"] == "clean"], images[images["split"] == "train"]
    largest = outlines[outlines["group"] == outlines["group"].mode()[0]]
    tested = outlines.loc[outlines["split"] == "test", "nearest_iou"]
    withheld_species = outlines.loc[outlines["split"] != "train", "label"].nunique()
    return {
        "outlines": len(outlines),
        "species": outlines["label"].nunique(),
        "species_that_only_train": outlines["label"].nunique() - withheld_species,
        "groups": outlines["group"].nunique(),
        "largest_group": {"outlines": len(largest), "species": sorted(set(largest["label"]))},
        "median_nearest_iou": round(tested.median(), 4) if len(tested) else None,
        "train": {tier: _size(rows) for tier, rows in training.groupby("tier", sort=False)},
        **{
            split: {name: _size(images.iloc[r]) for name, r in named_sets(images, split).items()}
            for split in ("validation", "test")
        },
    }
