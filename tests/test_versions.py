"""Versions of a user's images: the stages run in this process, and copies act as checkouts."""

import os
import shutil

import pandas as pd
import pytest
from PIL import Image
from support.photos import class_folders, photo, save, state_of
from support.project import Project

from whosthat.audit import groups, matching
from whosthat.audit import stage as duplicates
from whosthat.config.data import LabelSettings
from whosthat.config.params import load_params
from whosthat.data import originals, pictures
from whosthat.data.dataset import SPLITS, Dataset
from whosthat.data.gate import require_passed
from whosthat.data.picture_split import read_groups
from whosthat.data.shards import Shards, update_shards
from whosthat.data.validate import Gate
from whosthat.errors import WhosthatError
from whosthat.metrics import paired_interval
from whosthat.pipeline.diff import image_changes, model_change
from whosthat.pipeline.project import start_project
from whosthat.pipeline.versions import export_images, import_images
from whosthat.report.colour import caveats_of
from whosthat.stages import run_stage, write_fingerprints

CLASSES = {"red": "a", "blue": "b"}


def reproduce(project, *stages):
    params = load_params(project.workspace.params)
    write_fingerprints(project.workspace, params)
    for stage in ("originals", *stages):
        run_stage(project.workspace, params, f"colour-{stage}")
    return Shards(project / "data/colour/originals").manifest.set_index("id")["sha256"].to_dict()


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def images(tmp_path):
    return class_folders(tmp_path / "in", CLASSES, 6)


@pytest.fixture
def mine(images, tmp_path, monkeypatch):
    monkeypatch.setattr(originals, "TICK_NS", 0)  # so that even fresh files' hashes are remembered
    start_project(tmp_path / "p", images)
    return Project(tmp_path / "p")


def test_a_delivery_leaves_the_old_shards_alone_and_works_on_the_new_alone(
    mine, images, monkeypatch, tmp_path
):
    reproduce(mine, "pictures", "duplicates")
    shards = {path: path.read_bytes() for path in mine.root.glob("data/colour/*/shard-*")}
    (images / "a/0.jpg").rename(images / "b/was a.jpg")
    save(photo([0, 1], "red").resize((120, 120)), images / "a/copy.png")
    calls = []
    for module, name in [
        (pictures, "picture_of"),
        (duplicates, "signature_of"),
        (matching, "compare"),
    ]:
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=original, n=name: calls.append(n) or f(*a))
        monkeypatch.setattr(module, "parallel_map", map, raising=False)
    monkeypatch.setattr(groups, "parallel_map", map)
    before = state_of(images)
    reproduce(mine, "pictures", "duplicates")
    assert state_of(images) == before
    assert len(shards) == 2 and all(path.read_bytes() == old for path, old in shards.items())
    assert calls[:2] == ["picture_of", "signature_of"] and set(calls[2:]) == {"compare"}

    start_project(tmp_path / "cold", images)
    compared = calls.count("compare")
    reproduce(cold := Project(tmp_path / "cold"), "pictures", "duplicates")
    assert calls.count("compare") > 2 * compared
    warm, fresh = (
        pd.read_parquet(p / "data/colour/duplicates/groups.parquet") for p in (mine, cold)
    )
    assert warm.equals(fresh) and warm["group"].nunique() == 12
    assert [*Shards(mine / "data/colour/pictures")] == [*Shards(cold / "data/colour/pictures")]


def test_a_shard_that_is_mostly_deleted_files_is_packed_anew(tmp_path):
    items = [({"id": str(n)}, bytes([n]) * 10) for n in range(8)]
    update_shards(tmp_path / "all", None, items)
    for count, size in {7: 80, 3: 30}.items():
        update_shards(folder := tmp_path / str(count), Shards(tmp_path / "all"), items[:count])
        assert list(Shards(folder)) == [content for _, content in items[:count]]
        assert sum(path.stat().st_size for path in folder.glob("shard-*")) == size


def test_a_file_that_is_replaced_at_the_same_size_and_time_is_noticed(mine, images):
    before, path = reproduce(mine), images / "a/0.jpg"
    facts = path.stat()
    path.write_bytes((images / "a/1.jpg").read_bytes().ljust(facts.st_size)[: facts.st_size])
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert {name for name, _ in reproduce(mine).items() - before.items()} == {"a/0.jpg"}


def test_a_file_that_is_moved_during_the_run_stops_it_and_the_next_one_takes_it(mine, images):
    write_fingerprints(mine.workspace, params := load_params(mine.workspace.params))
    (images / "a/0.jpg").rename(images / "b/moved.jpg")
    with pytest.raises(WhosthatError, match="changed during the run"):
        run_stage(mine.workspace, params, "colour-originals")
    assert "b/moved.jpg" in reproduce(mine)


def test_a_folder_that_is_missing_empty_or_unmounted_deletes_nothing(mine, images, tmp_path):
    (images / "a").rename(tmp_path / "disk")
    (images / "a").symlink_to(tmp_path / "disk")
    before = reproduce(mine)
    shutil.rmtree(tmp_path / "disk")
    with pytest.raises(WhosthatError, match="held images"):
        reproduce(mine)
    shutil.rmtree(images)
    assert reproduce(mine, "pictures") == before
    images.mkdir()
    assert reproduce(mine) == before
    shutil.rmtree(mine / "data")
    with pytest.raises(WhosthatError, match="dvc pull"):
        reproduce(mine)


def test_an_old_version_keeps_its_images_until_it_is_asked(mine, images, tmp_path, capsys):
    old, files = reproduce(mine), contents(images)
    saved = mine.copy(tmp_path / "v1")
    class_folders(images, CLASSES, 1, first_seed=50)
    new = reproduce(mine)
    shutil.copy(saved / ".fingerprints/images", mine / ".fingerprints")
    with pytest.raises(WhosthatError, match="dvc checkout"):
        reproduce(mine)
    with pytest.raises(WhosthatError, match="another version"):
        export_images(mine.workspace, tmp_path / "out", None)
    shutil.rmtree(mine / "data")
    shutil.copytree(saved / "data", mine / "data")
    assert reproduce(mine) == old != new
    assert "`whosthat import-images`" in capsys.readouterr().out

    export_images(mine.workspace, tmp_path / "out", None)
    assert contents(tmp_path / "out") == files
    with pytest.raises(WhosthatError, match="exists"):
        export_images(mine.workspace, images, None)
    import_images(mine.workspace)
    assert reproduce(mine) == new


def test_other_files_are_not_stored_and_excluded_ones_do_not_train(mine, images):
    (images / "kaggle.json").write_text("secret")
    (images / "a/0.jpg").rename(images / "a/misnamed.pdf")
    lines = ["# blurred", "A\\1.JPG", "b/[45].*", "2.jpg", "3", f'"{images}/b/0.jpg"']
    (mine / "exclude.txt").write_bytes("\r\n".join(lines).encode("utf-16"))
    stored = reproduce(mine, "pictures")
    assert "kaggle.json" not in stored and {"a/1.jpg", "a/misnamed.pdf"} < stored.keys()
    left_out = pd.read_csv(mine / "results/left_out.csv")["file"].tolist()
    assert left_out == ["kaggle.json", "a/1.jpg", "b/0.jpg", "b/4.jpg", "b/5.jpg"]


def test_an_outside_table_is_versioned_and_the_gate_checks_its_groups(images, tmp_path):
    rows = [f"{c}/{n}.jpg,{'xy'[n % 2]},{n}" for c in "ab" for n in range(6)]
    (table := tmp_path / "my labels.csv").write_text("\n".join(["path,label,who", *rows]))
    start_project(tmp_path / "p", images, LabelSettings(labels=str(table), group_column="who"))
    reproduce(project := Project(tmp_path / "p"))
    shutil.rmtree(images)
    table.unlink()
    reproduce(project, "pictures", "duplicates", "split")
    workspace = project.workspace.colour(False)
    dataset, settings = Dataset(workspace), load_params(workspace.params).colour.split
    assert dataset.labels == ["x", "y"]
    assert dataset.images.groupby(dataset.images["id"].str[2])["split"].nunique().max() == 1

    copies = read_groups(workspace.data("duplicates"), dataset.originals.digest)
    require_passed(Gate(dataset, settings, groups=copies).check())
    tested = dataset.images.query("split == 'test'").index[0]
    dataset.images.loc[tested, ["split", "parent_split", "group"]] = "train", "train", "its own"
    failed = [o.rule for o in Gate(dataset, settings, groups=copies).check() if not o.passed]
    assert failed == ["splits.subjects"]


def version(*rows):
    columns = ["id", "file_sha256", "label", "guess"]
    return pd.DataFrame([[*row.split(), None][:4] for row in rows], columns=columns).assign(
        run="run"
    )


def test_a_diff_goes_by_content_and_judges_both_models_by_the_newer_labels():
    old = version("a/1 h1 a a", "a/2 h2 a b", "a/3 h3 a a", "a/4 h4 a", "a/twin h4 a", "b/5 h5 b b")
    new = version("a/one h1 a b", "b/2 h2 b b", "a/3 h9 a a", "a/4 h4 a", "b/5 h5 b b")
    assert image_changes(old, new) == {
        "added": ["a/3"],
        "removed": ["a/3", "a/twin"],
        "relabelled": [{"path": "b/2", "old": "a", "new": "b"}],
    }
    change = model_change(old, new)
    counts = [change[key] for key in ("shared_test_images", "right_old", "right_new", "lost")]
    assert (
        counts == [3, 3, 2, 1] and change["ci_low"] < change["difference"] < 0 < change["ci_high"]
    )
    assert model_change(old[:1], new[1:]) is None
    assert paired_interval(86, 150, 1600) == pytest.approx((-0.0587, -0.0212), abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "images", "has_headline", "words"),
    [(6, 400, True, ""), (6, 12, True, "tiny"), (3, 400, False, "only 3 of the 6")],
)
def test_a_test_without_most_classes_gives_no_headline(classes, images, has_headline, words):
    found, caveat = caveats_of({"classes": 6, "test": {"classes": classes, "images": images}})
    assert (found, bool(caveat)) == (has_headline, bool(words)) and words in caveat


def test_copies_that_are_newly_found_move_toward_training_and_are_listed(images, tmp_path, capsys):
    for seed in range(6):
        save(Image.open(images / f"a/{seed}.jpg").rotate(90), images / f"a/turned {seed}.png")
    start_project(tmp_path / "p", images, LabelSettings(copies="exact"))
    reproduce(project := Project(tmp_path / "p"), "pictures", "duplicates", "split")
    before = Dataset(project.workspace.colour(False)).images.set_index("id")["split"]
    with project.editing_params() as params:
        params["colour"]["pictures"]["copies"] = "near"
    class_folders(images, {"red": "a"}, 4, first_seed=70)  # for the splits that are emptied
    reproduce(project, "pictures", "duplicates", "split")
    after = Dataset(project.workspace.colour(False)).images.set_index("id")["split"][before.index]
    moved, output = before.index[before != after], capsys.readouterr().out
    assert len(moved) and all(
        f"{name}: {before[name]} to {after[name]}" in output for name in moved
    )
    assert (after[moved].map(SPLITS.index) < before[moved].map(SPLITS.index)).all()
    assert all(after[f"a/{seed}.jpg"] == after[f"a/turned {seed}.png"] for seed in range(6))
