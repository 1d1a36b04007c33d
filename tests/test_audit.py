import json
import shutil

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from plants import captioned, form
from support.photos import HUES, class_folders, photo, save, state_of
from support.project import Project
from support.sprites import encode

from whosthat.audit.candidates import LEAF, candidate_pairs
from whosthat.audit.groups import find_copies
from whosthat.audit.signatures import KEYPOINTS, signature_of
from whosthat.config.data import LabelSettings
from whosthat.data.pictures import _excluded
from whosthat.errors import WhosthatError
from whosthat.imaging.preprocess import picture_of
from whosthat.report.audit import NEED_A_BACKBONE, audit

SCENE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8))
SCENE = SCENE.resize((160, 160))
COPIES = {
    "smaller": lambda seed: photo(seed).resize((70, 70)),
    "stretched": lambda seed: photo(seed).resize((300, 200)),
    "recompressed": lambda seed: picture_of(encode(photo(seed), "JPEG", quality=20)),
    "cropped": lambda seed: photo(seed).crop((32, 0, 160, 128)),
    "mirrored": lambda seed: ImageOps.mirror(photo(seed)),
    "turned": lambda seed: photo(seed).rotate(90),
    "upside down": lambda seed: ImageOps.flip(photo(seed)),
    "transposed": lambda seed: photo(seed).transpose(Image.Transpose.TRANSPOSE),
    "rotated": lambda seed: photo(seed).rotate(143, Image.Resampling.BILINEAR),
    "tiny": lambda seed: photo(seed).crop((9, 4, 150, 155)).resize((32, 32)),
    "grey": lambda seed: photo(seed).convert("L").convert("RGB"),
    "captioned": lambda seed: captioned(photo(seed), np.random.default_rng(1)),
    "watermarked": lambda seed: captioned(photo(seed), np.random.default_rng(11)),
    "brightened": lambda seed: ImageEnhance.Brightness(photo(seed)).enhance(1.4),
    "tinted": lambda seed: Image.blend(photo(seed), Image.new("RGB", (160, 160), "red"), 0.3),
    "on a scene": lambda seed: photo(seed, behind=SCENE),
    "on the same scene": lambda seed: photo(seed, behind=SCENE),
    "on black": lambda seed: photo(seed, behind=Image.new("RGB", (160, 160))),
}


def groups_of(pictures):
    return find_copies([signature_of(p) for p in pictures]).groups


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


def in_scene(seed, scene=SCENE, side=56):
    frame = scene.copy()
    if seed is not None:
        animal = photo(seed, behind=Image.new("RGB", (160, 160), "brown")).resize((side, side))
        frame.paste(animal, (40 + 4 * seed, 60))
    return frame


def part(seed, scratched=False):
    """Under a fixed camera, a little out of place."""
    rng, plate = np.random.default_rng(seed), photo(0).resize((320, 320))
    if scratched:
        x, y = rng.uniform(110, 190, 2)
        ImageDraw.Draw(plate).line((x, y, x + 25, y + 14), "white", 4)
    shift = rng.uniform(-8, 8, 2).tolist()
    return plate.rotate(rng.uniform(-3, 3), 3, translate=shift, fillcolor="white")


def test_another_subject_in_one_scene_is_no_copy_even_in_a_folder_of_two():
    assert groups_of([in_scene(None), in_scene(1)]) == groups_of([in_scene(1), in_scene(2)]) == []


@pytest.mark.parametrize(
    "make",
    [in_scene, lambda n: part(n, n > 5), lambda n: form(np.random.default_rng(n))],
    ids=["scene", "parts", "forms"],
)
def test_on_a_shared_backdrop_only_true_copies_are_grouped(make):
    pictures = [picture_of(encode(make(seed), "PNG")) for seed in range(12)]
    assert groups_of([*pictures, picture_of(encode(pictures[9], "JPEG"))]) == [[9, 12]]


def test_remembered_verdicts_and_the_order_change_no_group():
    pictures = [*(part(n, n > 4) for n in range(9)), photo(1), photo(1).rotate(90)]
    signatures, verdicts = list(map(signature_of, pictures)), {}
    assert len(find_copies(signatures[:3], verdicts).groups[0]) == 3  # no crowd yet
    remembered = json.loads(json.dumps(verdicts))
    assert find_copies(signatures, remembered).groups == [[9, 10]]
    assert find_copies(signatures[::-1]).groups == [[0, 1]]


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
    for name in (".DS_Store", "a.xml", "a.png:Zone.Identifier", "README.md"):
        (folder / "train/cat" / name).write_text("x")
    return folder


def test_the_command_reports_everything_and_changes_nothing(messy, tmp_path):
    before, shell = state_of(messy), Project(tmp_path)
    status, output = shell.attempt(
        "whosthat", "audit", messy, "--json", "--no-backbone", stderr=None
    )
    leak, conflict = (
        ["test/cat/leak.JPG", "train/cat/a.png"],
        ["train/cat/same", "train/dog/<i>c.png"],
    )
    assert status == 1
    found = json.loads(output)
    assert {entry["check"] for entry in found.pop("skipped_checks")} == set(NEED_A_BACKBONE)
    assert found == {
        **{key: [] for key in ("similar", "suspect_labels", "quality", "partly_read")},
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

    assert "leak.JPG  =  train/cat/a.png" in shell.fail(
        "whosthat", "audit", ".", "--no-backbone", folder=messy
    )
    assert "never changes" in shell.fail("whosthat", "audit", messy, "--page", messy / "a.html")
    assert state_of(messy) == before

    (messy / leak[0]).unlink()
    assert "Pictures under two labels: 1" in shell.run("whosthat", "audit", messy, "--no-backbone")


def test_the_page_replaces_only_an_earlier_page(messy, tmp_path):
    for name in ("notes.md", "whosthat-audit.html"):
        (tmp_path / name).write_text("<!doctype html><title>Audit of my own</title>")
        with pytest.raises(WhosthatError, match="no audit's page"):
            audit(messy, tmp_path / name, False)
        assert (tmp_path / name).read_text().endswith("my own</title>")
    audit(messy, page := tmp_path / "page.html", False, backbone=False)
    (messy / "test/cat/leak.JPG").unlink()
    assert audit(messy, page, False, backbone=False) and "leak.JPG" not in page.read_text()


def audited(folder, capsys, **options):
    audit(folder, folder.parent / "page.html", True, **options)
    return json.loads(capsys.readouterr().out)


def test_the_list_leaves_out_all_but_one_copy_and_an_edited_list_stays(tmp_path, capsys):
    names = ["big.png", "#1 [a].png", " space.png ", "line\r=break.png", "back\\slash.png", "1.png"]
    for place, name in enumerate(names):
        save(photo(0).resize((160 - 9 * place,) * 2), tmp_path / "in" / name, format="PNG")
    save(photo(1), tmp_path / "in/other/1.png")
    for _ in range(2):
        audited(tmp_path / "in", capsys, backbone=False)
    (listing,) = tmp_path.glob("*.txt")
    assert _excluded([*names, "other/1.png"], listing, "in") == set(names[1:])
    assert "Keep: it is the largest" in (tmp_path / "page.html").read_text()
    listing.write_text(edited := listing.read_text() + "mine.png\n")
    audited(tmp_path / "in", capsys, backbone=False)
    assert listing.read_text() == edited and len([*tmp_path.glob("*.txt")]) == 2


def test_a_check_that_did_not_run_says_so(tmp_path, capsys):
    for name, picture in {"a": photo(0), "b": photo(0), "c": photo(0).rotate(90)}.items():
        save(picture, tmp_path / f"in/{name}.png")
    found = audited(tmp_path / "in", capsys, settings=LabelSettings(copies="exact"), backbone=False)
    assert found["groups"] == [["a.png", "b.png"]]
    assert {"leaks", "label_conflicts", "near_copies"} < {
        c["check"] for c in found["skipped_checks"]
    }
    assert (
        'under two labels</a><b class="quiet">Not checked' in (tmp_path / "page.html").read_text()
    )
    for file in (tmp_path / "in").iterdir():
        file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n")
    with pytest.raises(WhosthatError, match="git lfs pull"):
        audited(tmp_path / "in", capsys)


def test_wrong_labels_and_poor_pictures_are_found_and_no_others(tmp_path, capsys):
    folder = class_folders(tmp_path / "in", {hue: hue for hue in HUES}, 20)
    save(photo(98, "red"), folder / "blue/misfiled.png")
    save(photo(99, "red").filter(ImageFilter.GaussianBlur(3)), folder / "red/soft.png")
    save(Image.new("RGB", (160, 160), (9, 9, 9)), folder / "green/dark.png")
    save(Image.fromarray(skimage.data.astronaut()), folder / "green/astronaut.png")
    found = audited(folder, capsys)
    first, *others = found["suspect_labels"]
    assert (first["path"], first["label"], first["suggested"]) == (
        "blue/misfiled.png",
        "blue",
        "red",
    )
    assert all(entry["path"].endswith(".png") for entry in others)
    issues = {
        "green/astronaut.png": "off-topic",
        "green/dark.png": "blank",
        "red/soft.png": "blurry",
    }
    assert {entry["path"]: entry["issue"] for entry in found["quality"]} == issues
