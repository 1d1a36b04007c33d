import numpy as np
import pandas as pd
import pytest

from whosthat.config.results import EvaluateSettings
from whosthat.data.shards import Shards, write_shards
from whosthat.evaluation.scores import accuracy_by_iou, confused_pairs, score_tests
from whosthat.evaluation.twins import twin_species
from whosthat.metrics import bootstrap_interval

PREDICTIONS = pd.DataFrame(
    {
        "id": list("wxyz"),
        "label": list("AAAB"),
        "guess_1": list("ABBB"),
        "guess_2": list("BACA"),
        "nearest_iou": [1.0, 0.75, 0.55, 0.5],
        "far": [False, False, True, True],
    }
).assign(tier="clean", split="test", side="test")


def test_scores_match_a_case_worked_by_hand():
    clean, far = score_tests(PREDICTIONS, EvaluateSettings(resamples=500, seed=0))
    assert clean == {
        "test": "withheld-clean",
        "images": 4,
        "classes": 2,
        "macro_top1": 0.66667,
        "macro_top5": 0.83333,
        "top1": 0.5,
        "ci_low": 0.33333,
        "ci_high": 1,
    }
    assert (far["test"], far["images"], far["macro_top1"]) == ("withheld-far", 2, 0.5)


def test_diagnoses_match_a_case_worked_by_hand():
    bands = [[0.5, 0.6, 2, 0.5], [0.75, 0.8, 1, 0], [0.95, 1, 1, 1]]
    assert accuracy_by_iou(PREDICTIONS).to_numpy().tolist() == bands
    assert confused_pairs(PREDICTIONS, 5).to_numpy().tolist() == [["A", "B", 2, 3]]


def test_copies_of_an_image_do_not_narrow_the_interval():
    labels = np.arange(400)
    once = bootstrap_interval(labels % 2 == 0, labels, 2000, 0)
    assert once == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.005)
    assert bootstrap_interval(np.tile(labels % 2 == 0, 9), np.tile(labels, 9), 2000, 0) == once


def test_twins_are_other_species_with_the_same_outline_or_its_mirror_image(tmp_path):
    shape = np.where(np.random.default_rng(0).random((20, 20)) < 0.5, 0, 255).astype(np.uint8)
    nearly = shape.copy()
    nearly[0, 0] ^= 255
    outlines = [("A", shape), ("A", shape), ("B", shape[:, ::-1]), ("C", nearly), ("D", shape.T)]
    write_shards(tmp_path / "s", [({"id": n, "label": n}, p.tobytes()) for n, p in outlines])
    twins = twin_species(Shards(tmp_path / "s"), 0.97)
    assert {(t.label, t.twin, t.identical) for t in twins.itertuples()} == {
        ("A", "B", True),
        ("A", "C", False),
        ("B", "C", False),
    }
