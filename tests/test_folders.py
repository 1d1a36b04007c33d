import os
import sys
import unicodedata

import pytest

from whosthat.data.folders import files_in, places_of, read_file
from whosthat.errors import WhosthatError
from whosthat.imaging.decode import UnreadableImage

ODD_NAME = b"cat/z.png" if sys.platform == "darwin" else b"cat/\xe9.png"  # macOS takes only UTF-8

SPLIT = [("cat", "train"), ("dog", "train"), ("cat", "validation"), ("cat", "test")]
PLAIN = [("cat", None), ("dog", None)]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("cat/a dog/b", PLAIN),
        ("cat/2019/june/a dog/b", PLAIN),
        ("archive/pets/cat/a archive/pets/dog/b", PLAIN),
        ("pets/cat/a pets/dog/b notes.txt", [*PLAIN, (None, None)]),
        ("train/cat/a train/dog/b", PLAIN),
        ("bus/a train/b", [("bus", None), ("train", None)]),
        ("train/cat/a train/dog/b val/cat/c test/cat/d", SPLIT),
        ("Training/cat/a Training/dog/b VALID/cat/c Test_Set/cat/d", SPLIT),
        ("x/pets_train/cat/a x/pets_train/dog/b x/pets_dev/cat/c x/pets_test/cat/d", SPLIT),
        ("s_train/s_train/cat/a s_train/s_train/dog/b s_val/cat/c s_test/s_test/cat/d", SPLIT),
        ("cat/train/a dog/train/b cat/val/c cat/test/d", SPLIT),
        (
            "train/train/a train/bus/b test/train/c",
            [("train", "train"), ("bus", "train"), ("train", "test")],
        ),
        ("train/images/cat/a train/images/dog/b eval/cat/c test/cat/2019/d", SPLIT),
        ("images/cat/a images/dog/b notes/c.xml", [*PLAIN, (None, None)]),
        ("a/x A/y", [("a", None), ("A", None)]),
        ("train/cat/a train/dog/b test/unknown/c", [*SPLIT[:2], (None, "test")]),
        ("cat/a.txt dog/b.txt", PLAIN),
        ("train/a crash_test/b", [("train", None), ("crash_test", None)]),
        ("train/cat/a test/cat/b spare/cat/c", [SPLIT[0], SPLIT[3], (None, None)]),
        ("dog/a cat/train/b cat/test/c", [PLAIN[1], SPLIT[0], SPLIT[3]]),
        ("train/a test/b", [(None, "train"), (None, "test")]),
        ("train/Cat/a test/cat/b train/dog/c", [("Cat", "train"), ("Cat", "test"), SPLIT[1]]),
    ],
)
def test_paths_give_classes_and_splits(paths, expected):
    assert [(place.label, place.split) for place in places_of(paths.split())] == expected


def test_folders_that_may_be_splits_or_classes_are_refused():
    with pytest.raises(WhosthatError, match="rename `other` to val or test"):
        places_of(["train/cat/a", "train/dog/b", "other/cat/c", "other/dog/d"])


def test_both_unicode_forms_of_a_name_are_one_class():
    paths = [f"{unicodedata.normalize(form, 'crème brûlée')}/a" for form in ("NFC", "NFD")]
    assert {place.label for place in places_of([*paths, "tart/b"])} == {"crème brûlée", "tart"}


def test_litter_is_skipped_and_links_are_followed_without_looping(tmp_path):
    litter = ".DS_Store cat/._a.jpg cat/Thumbs.db __MACOSX/cat/a.jpg cat/.ipynb_checkpoints/a.jpg"
    for name in [*litter.split(), "cat/A.JPG", "cat/no extension", os.fsdecode(ODD_NAME)]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("x")
    (tmp_path / "dogs").mkdir()
    (tmp_path / "dogs/b.png").write_text("x")
    (tmp_path / "in/dog").symlink_to(tmp_path / "dogs")
    (tmp_path / "in/cat/up").symlink_to(tmp_path / "in")
    names = [
        "cat/A.JPG",
        "cat/no extension",
        ODD_NAME.decode(errors="backslashreplace"),
        "dog/b.png",
    ]
    assert list(files_in(tmp_path / "in")) == names


def test_what_cannot_be_an_image_is_refused_without_reading_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    with (tmp_path / "film").open("wb") as film:
        film.truncate(2**31)
    for name, reason in [("pipe", "regular"), ("link", "No such file"), ("film", "1 GiB")]:
        with pytest.raises(UnreadableImage, match=reason):
            read_file(tmp_path / name)
