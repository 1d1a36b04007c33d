"""What a frozen network makes of each picture: computed once, and kept on disk for later runs."""

import os
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from whosthat.data.dataset import Dataset
from whosthat.models.dinov2 import PATCH, SUMMARIES, WIDTH, Dinov2
from whosthat.progress import track
from whosthat.workspace.publishing import remove

BATCH = 8  # a larger one outgrows the processor's cache
SETS_KEPT = 2


class Activations(Dataset):
    """The rows of a data set, with activations as their inputs."""

    def __init__(self, pictures: Dataset, model: Dinov2, tuned: int, folder: Path) -> None:
        vars(self).update(vars(pictures))
        self.batch, self.distinct_by = pictures.batch, pictures.distinct_by
        self._pictures, self._model, self._tuned, self._folder = pictures, model, tuned, folder
        tokens = 1 + (pictures.side // PATCH) ** 2 if tuned else 0
        self._shape = (SUMMARIES + tokens, WIDTH)
        # A file for each part, so that a picture always has the same neighbours in its batch.
        parts = self.images["split"] + "-" + self.images["tier"]
        # A copied picture reads its original's row.
        self._sources = np.asarray(self.images.get("picture", self.images.index))
        self._parts, self._places = parts.to_numpy(), parts.groupby(parts).cumcount().to_numpy()
        self._maps: dict[str, np.ndarray] = {}

    def prepare(self, rows: np.ndarray) -> None:
        """Call this before the model's weights change."""
        with FileLock(self._folder.with_name(".lock")):
            self._folder.mkdir(exist_ok=True)
            self._folder.touch()
            by_age = sorted(self._folder.parent.glob("[!.]*"), key=os.path.getmtime)
            for stale in by_age[:-SETS_KEPT]:
                remove(stale)
            for part in sorted(set(self._parts[self._sources[rows]])):
                self._maps[part] = self._filled(part)

    @torch.inference_mode()
    def _filled(self, part: str) -> np.ndarray:
        rows, path = np.flatnonzero(self._parts == part), self._folder / f"{part}.float16"
        row_bytes, device = 2 * self._shape[0] * WIDTH, self._model.pos_embed.device
        with path.open("ab") as file:
            done = file.tell() // row_bytes
            done -= done % BATCH if done < len(rows) else 0  # a killed run may have left a piece
            file.truncate(done * row_bytes)
            starts = range(done, len(rows), BATCH)
            for start in track(starts, len(starts), f"Encoding {part.removesuffix('-clean')}"):
                inputs = torch.from_numpy(self._pictures.inputs(rows[start : start + BATCH]))
                found = self._model.eval().activations(inputs.to(device), self._tuned)
                file.write(found.half().cpu().numpy().tobytes())
            file.flush()
            os.fsync(file.fileno())
        return np.memmap(path, np.float16, "r", shape=(len(rows), *self._shape))

    def _stored(self, rows: np.ndarray, count: int | None) -> np.ndarray:
        places = ((self._parts[row], self._places[row]) for row in self._sources[rows])
        halves = np.stack([self._maps[part][place, :count] for part, place in places])
        return torch.from_numpy(halves).float().numpy()  # several times as quick as NumPy's own

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return self._stored(rows, None)

    def summaries(self, rows: np.ndarray) -> np.ndarray:
        return self._stored(rows, SUMMARIES).reshape(len(rows), -1)

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        return self._pictures.pixels(rows)

    def named_sets(self, split: str) -> dict[str, np.ndarray]:
        return self._pictures.named_sets(split)

    def refit_mask(self) -> np.ndarray:
        return self._pictures.refit_mask()
