"""Results of finished batches, kept until their stage is done, so that a kill loses only one."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock

from whosthat.progress import track
from whosthat.records.files import digest_of, sha256_of
from whosthat.vlm.model import Vlm
from whosthat.workspace.layout import Workspace
from whosthat.workspace.publishing import publishing, remove

Item = TypeVar("Item")
Arrays = dict[str, np.ndarray]
CODE = "architectures branches hooks likelihood looking model prompts sampling steering"


class Journal:
    def __init__(self, folder: Path, vlm: Vlm) -> None:
        code = [sha256_of(Path(__file__).with_name(f"{name}.py")) for name in CODE.split()]
        self._setting = [vlm.settings.model_dump(), vlm.precision, vlm.weights, code]
        self.vlm, self._folder = vlm, folder

    def once(self, compute: Callable[[], Arrays], *given: object) -> Arrays:
        """`given` is all that decides the result, beside the model."""
        facts = [
            hashlib.sha256(part.tobytes()).hexdigest()
            if isinstance(part, np.ndarray)
            else str(part)
            for part in given
        ]
        path = self._folder / f"{digest_of([self._setting, facts])}.npz"
        if not path.exists():
            with publishing(path) as (draft,):
                np.savez(draft, allow_pickle=False, **compute())
        with np.load(path) as stored:
            return dict(stored)

    def over_pictures(
        self,
        description: str,
        items: Sequence[Item],
        pixels: Callable[[Sequence[Item]], np.ndarray],
        compute: Callable[[np.ndarray, Sequence[Item]], Arrays],
        *given: object,
    ) -> Arrays:
        def batch(part: Sequence[Item]) -> Arrays:
            pictures = pixels(part)
            return self.once(lambda: compute(pictures, part), description, pictures, part, *given)

        size = self.vlm.settings.batch
        parts = [items[start : start + size] for start in range(0, len(items), size)]
        results = [batch(part) for part in track(parts, len(parts), description)]
        return {key: np.concatenate([result[key] for result in results]) for key in results[0]}


@contextmanager
def resumable(workspace: Workspace, stage: str, vlm: Vlm) -> Iterator[Journal]:
    folder = workspace.state / "vlm" / workspace.pipeline / stage
    with FileLock(folder.with_suffix(".lock")):
        yield Journal(folder, vlm)
        remove(folder)
