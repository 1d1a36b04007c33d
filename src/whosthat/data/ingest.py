"""Fetched files to labelled, readable raw images."""

from collections.abc import Iterator

from whosthat.data.shards import LOCATION, Item, Shards
from whosthat.imaging.decode import UnreadableImage, count_frames
from whosthat.machine import parallel_map
from whosthat.progress import track


def _frames_or_reason(content: bytes) -> int | str:
    try:
        return count_frames(content)
    except UnreadableImage as error:
        return str(error)


def readable_images(
    fetched: Shards, names: dict[int, str], rejected: list[dict[str, str]]
) -> Iterator[Item]:
    """Yield the files that decode, and append the others to `rejected` with the reason."""
    rows = fetched.manifest.drop(columns=LOCATION).to_dict("records")
    outcomes = track(parallel_map(_frames_or_reason, fetched), len(fetched), "Reading images")
    for row, content, outcome in zip(rows, fetched, outcomes, strict=True):
        if row["species"] not in names:
            outcome = f"species {row['species']} is not in the species table"
        if isinstance(outcome, str):
            rejected.append({"file": row["id"], "reason": outcome})
        else:
            yield {**row, "label": names[row["species"]], "frames": outcome}, content
