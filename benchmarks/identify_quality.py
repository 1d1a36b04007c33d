"""`whosthat identify` on the runs that never saw the tests. Run it after `make repro`.

With a number N as its argument, it takes every Nth file.
"""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import other_things
import pandas as pd
from forms import FORMS, saved
from PIL import Image

from whosthat.data.dataset import Dataset
from whosthat.data.shards import Shards
from whosthat.identify import Identifier
from whosthat.imaging.decode import read_frames
from whosthat.imaging.silhouette import silhouette_of
from whosthat.metrics import macro_accuracy
from whosthat.system import core_count
from whosthat.workspace import Workspace

WORKSPACE, EVERY = Workspace(Path.cwd()), int(sys.argv[1]) if sys.argv[1:] else 1


def _answer(content):
    answer = IDENTIFIER.identify(content, 1)
    return answer.guesses[0].label, answer.sure, answer.kind


def _in_form(form, numbered):
    number, content = numbered
    (frame,) = read_frames(content, [0])
    if form is None:
        return _answer(saved(Image.fromarray(silhouette_of(frame, 96))))
    return _answer(form(frame.getchannel("A"), np.random.default_rng(number)))


def figures(answers, labels=None):
    guesses, sure, kinds = map(np.array, zip(*answers, strict=True))
    row = {"files": len(sure), "silhouette": np.mean(kinds == "silhouette"), "sure": sure.mean()}
    if labels is not None:
        hits = guesses == (labels := np.asarray(labels))
        row |= {"macro_top1": macro_accuracy(hits, labels), "right_when_sure": hits[sure].mean()}
    return row


def rows():
    raw = Shards(WORKSPACE.data("raw"))
    files = raw.manifest.query("style == 'dream-world'").drop_duplicates("species")[::EVERY]
    drawings = [(row, raw.item(row).tobytes()) for row in files.index]
    for form in [None, *FORMS]:
        answers = POOL.map(partial(_in_form, form), drawings)
        yield form.__name__ if form else "clean", figures(answers, files["label"])
    silhouettes = Dataset(WORKSPACE)
    for name, whole in silhouettes.sets("test").items():
        test = whole[::EVERY]
        contents = (saved(Image.fromarray(pixels)) for pixels in silhouettes.pixels(test))
        yield name, figures(POOL.map(_answer, contents), silhouettes.images["label"][test])
    for things in (other_things.blanks, other_things.shapes, other_things.photos):
        yield (
            things.__name__,
            figures(POOL.map(_answer, islice(things(np.random.default_rng(1)), 0, None, EVERY))),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("models").mkdir()
        for kind in ("silhouette", "colour"):
            shutil.copy(WORKSPACE.root / f"models/{kind}-holdout.onnx", f"models/{kind}.onnx")
        IDENTIFIER, POOL = Identifier(), ThreadPoolExecutor(core_count())
        print(pd.DataFrame(dict(rows())).T.round(4).to_string())
