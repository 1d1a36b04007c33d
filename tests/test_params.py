import pytest
from ruamel.yaml import YAML
from support.project import REPOSITORY

from whosthat.config.params import load_params
from whosthat.config.training import Recipe
from whosthat.errors import WhosthatError

DEFAULT = (REPOSITORY / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.swift.epoch", 3, "train.swift.epoch: no such parameter; did you mean `epochs`?"),
        ("train.swift.LR", 3, "did you mean `lr`?"),
        ("train.swift.augment.rotate", 1, "did you mean `rotation`?"),
        ("noise.tiers.hard.grian", [0, 1], "did you mean `grain`?"),
        ("spilt", {}, "did you mean `split`?"),
        ("train.swift.lr", "0,004", "train.swift.lr: Input should be a valid number"),
        ("train.swift.lr", -1, "greater than 0"),
        ("train.swift.lr", float("inf"), "finite"),
        ("split.grouping", "hashes", "'near' or 'hash'"),
        ("noise.tiers.hard.blur", [0.2, 0.1], "lower end first"),
        ("train.swift.stored_noise", ["mild"], "`mild` is not one of moderate, hard, nightmare"),
        ("train.swift.validate_on", ["familiar-hard"], "`select` also needs"),
        ("train.swift.augment.noise", {"hard": 0.6, "moderate": 0.6}, "more than 1"),
        ("train.swift.processes", 7, "must divide evenly"),
        ("colour.split.leak", "repair", "did you mean `leaks`?"),
        ("colour.train.new", {"model": "dinov2", "size": 100}, "multiples of 14"),
        ("colour.train.siglip2.augment", {"mirror": True}, "takes no `augment`"),
        ("colour.train.new", {"model": "shallow", "pretrained": True}, "is for backbones alone"),
        (
            "colour.train.new",
            {"model": "dinov2", "keep": "lowest-copied-loss"},
            "has no set for `keep",
        ),
        ("colour.select.validate_on", ["copied-leaked"], "is not one of unseen"),
        ("train.a b; c", {"model": "cnn"}, "a name starts with a letter"),
        ("train.a@b", {"model": "cnn"}, "'train.a@b': a name starts with a letter"),
        ("train.swift.ridge", 2, "for frozen backbones alone"),
        ("train.swift.split", "new", "every trial has one, and no other run"),
        ("train.new", {"model": "shallow"}, "no silhouette model"),
        ("colour.train.new", {"model": "shallow"}, "needs a `size`"),
        ("colour.train.siglip2.revision", "main", "should match pattern"),
        ("train.new", {"model": "resnet18", "ridge": 2, "epochs": 3}, "would do nothing"),
        ("colour.train.siglip2.names", ["a pokemon"], "should match pattern"),
        ("train.convnext.early_epochs", 1, "go together"),
        (
            "train.new",
            {"model": "resnet18", "epochs": 1, "early_epochs": 1, "early_size": 32},
            "at the full size",
        ),
        ("train.swift.prototypes", True, "for tuned silhouette backbones alone"),
        ("project.name", "it's", "should match pattern"),
    ],
)
def test_a_mistake_is_named(tmp_path, key, value, message):
    section = params = YAML().load(DEFAULT)
    *parents, last = key.split(".")
    for parent in parents:
        section = section[parent]
    section[last] = value
    YAML().dump(params, tmp_path / "params.yaml")
    with pytest.raises(WhosthatError) as failure:
        load_params(tmp_path / "params.yaml")
    assert message in str(failure.value)


@pytest.mark.parametrize("text", ["", "a: [", DEFAULT + "report: {examples: 2}\n"])
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(WhosthatError, match=r"params\.yaml is"):
        load_params(tmp_path / "params.yaml")


def test_the_order_of_keys_does_not_reach_the_stages(tmp_path):
    def backwards(value):
        is_mapping = isinstance(value, dict)
        return {key: backwards(value[key]) for key in reversed(value)} if is_mapping else value

    YAML().dump(backwards(YAML(typ="safe").load(DEFAULT)), tmp_path / "params.yaml")
    plain, turned = (load_params(folder / "params.yaml") for folder in (REPOSITORY, tmp_path))
    assert plain.model_dump_json(exclude={"report"}) == turned.model_dump_json(exclude={"report"})


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "params.yaml").write_text(DEFAULT, encoding="utf-8-sig", newline="\r\n")
    assert load_params(tmp_path / "params.yaml") == load_params(REPOSITORY / "params.yaml")


def test_every_study_has_valid_parameters():
    studies = list(REPOSITORY.glob("pipelines/*/params.yaml"))
    assert studies
    assert all(load_params(path).fetch for path in studies)


@pytest.mark.parametrize(
    ("keys", "frozen", "pretrained"),
    [
        ({"model": "timm/convnext_tiny.fb_in22k"}, True, True),
        ({"model": "google/siglip2-base-patch16-224", "epochs": 3}, False, True),
        ({"model": "convnext_tiny", "ridge": 0.3}, True, True),
        ({"model": "resnet18", "pretrained": False}, False, False),
        ({"model": "resnet18", "epochs": 3}, False, False),
        ({"model": "dinov2", "epochs": 3}, True, True),
        ({"model": "dinov2", "frozen": False}, False, True),
        ({"model": "swift"}, False, False),
    ],
)
def test_what_a_backbone_does_by_default(keys, frozen, pretrained):
    assert (Recipe(**keys).frozen, Recipe(**keys).pretrained) == (frozen, pretrained)
