import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from support.photos import photo, save, state_of
from support.project import Project
from support.sprites import encode

from whosthat.audit.candidates import LEAF, candidate_pairs
from whosthat.audit.groups import find_copies
from whosthat.audit.signatures import KEYPOINTS, signature_of
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import picture_of
from whosthat.report.audit import audit

SCENE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8))
SCENE = SCENE.resize((160, 160))
COPIES = {
    "smaller": lambda seed: photo(seed).resize((70, 70)),
    "stretched": lambda seed: photo(seed).resize((300, 200)),
    "recompressed": lambda seed: picture_of(encode(photo(seed), "JPEG", quality=20)),
    "cropped": lambda seed: photo(seed).crop((32, 0, 160, 128)),
    "mirrored": lambda seed: ImageOps.mirror(photo(seed)),
    "brightened": lambda seed: ImageEnhance.Brightness(photo(seed)).enhance(1.4),
    "tinted": lambda seed: Image.blend(photo(seed), Image.new("RGB", (160, 160), "red"), 0.3),
    "on a scene": lambda seed: photo(seed, behind=SCENE),
    "on the same scene": lambda seed: photo(seed, behind=SCENE),
    "on black": lambda seed: photo(seed, behind=Image.new("RGB", (160, 160))),
}


def groups_of(pictures):
    return [rows for rows in find_copies([signature_of(p) for p in pictures]) if rows[1:]]


def test_each_kind_of_copy_finds_its_original_and_nothing_else():
    originals = [photo(seed) for seed in range(30)]
    copies = [make(seed) for seed, make in enumerate(COPIES.values())]
    assert groups_of(originals + copies) == [[seed, 30 + seed] for seed in range(len(COPIES))]


def test_two_crowds_of_copies_become_one_group():
    crowds = [photo(0), COPIES["on a scene"](0)]
    pictures = [ImageEnhance.Brightness(p).enhance(1 - n / 99) for p in crowds for n in range(7)]
    assert groups_of([*pictures, photo(1)]) == [list(range(14))]


def test_plain_shapes_are_copies_only_in_the_same_place_and_colour():
    def disc(left, size, colour):
        image = Image.new("RGB", (96, 96), "white")
        ImageDraw.Draw(image).ellipse((left, 20, left + size, 20 + size), colour)
        return image

    pictures = [disc(10, 50, "red"), disc(10, 50, "red").resize((200, 200)), disc(10, 50, "blue")]
    pictures += [disc(20, 50, "red"), disc(10, 60, "red")]
    blanks = [
        Image.new("RGB", (size, 1), colour) for size in (1, 900) for colour in ("red", "blue")
    ]
    assert groups_of(pictures + blanks) == [[0, 1]]


def test_candidates_grow_with_the_pictures_and_not_with_their_pairs():
    signatures = [signature_of(photo(seed)) for seed in range(120)]
    assert 120 * KEYPOINTS > 8 * LEAF
    pairs = candidate_pairs([*signatures, signature_of(COPIES["mirrored"](7))])
    assert (7, 120) in pairs
    assert len(pairs) <= 15 * 121


@pytest.fixture
def messy(tmp_path):
    folder = tmp_path / "my pictures"
    for seed, name in enumerate(["train/cat/a", "train/cat/b", "train/dog/<i>c", "val/dog/d"]):
        save(photo(seed), folder / f"{name}.png")
    save(COPIES["cropped"](0), folder / "test/cat/leak.JPG")
    shutil.copy(folder / "train/dog/<i>c.png", folder / "train/cat/same")
    (folder / "train/cat/empty.png").touch()
    (folder / "train/cat/.DS_Store").write_text("x")
    return folder


def test_the_command_reports_everything_and_changes_nothing(messy, tmp_path):
    before, shell = state_of(messy), Project(tmp_path)
    status, output = shell.attempt("whosthat", "audit", messy, "--json", stderr=None)
    leak, conflict = (
        ["test/cat/leak.JPG", "train/cat/a.png"],
        ["train/cat/same", "train/dog/<i>c.png"],
    )
    assert status == 1
    assert json.loads(output) == {
        "classes": ["cat", "dog"],
        "unlabelled": [],
        "images": 6,
        "groups": [leak, conflict],
        "leaks": [leak],
        "label_conflicts": [conflict],
        "unreadable": [{"path": "train/cat/empty.png", "reason": "the file is empty"}],
    }
    page = (tmp_path / "whosthat-audit.html").read_text()
    assert page.count("data:image/jpeg") == 4
    assert "&lt;i&gt;c.png" in page
    assert "<i>" not in page

    assert "leak.JPG  =  train/cat/a.png" in shell.fail("whosthat", "audit", ".", folder=messy)
    assert "never changes" in shell.fail("whosthat", "audit", messy, "--page", messy / "a.html")
    assert state_of(messy) == before

    (messy / leak[0]).unlink()
    assert "Pictures under two labels: 1" in shell.run("whosthat", "audit", messy)


def test_the_page_replaces_only_an_earlier_page(messy, tmp_path):
    for name in ("notes.md", "whosthat-audit.html"):
        (tmp_path / name).write_text("<!doctype html><title>Audit of my own</title>")
        with pytest.raises(WhosthatError, match="no audit's page"):
            audit(messy, tmp_path / name, False)
        assert (tmp_path / name).read_text().endswith("my own</title>")
    audit(messy, page := tmp_path / "page.html", False)
    (messy / "test/cat/leak.JPG").unlink()
    assert audit(messy, page, False) and "leak.JPG" not in page.read_text()
