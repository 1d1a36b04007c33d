import numpy as np
import pandas as pd
import pytest

from whosthat.config.results import EvaluateSettings
from whosthat.data.shards import Shards, write_shards
from whosthat.evaluation import scores
from whosthat.evaluation.leaderboard import twin_species
from whosthat.evaluation.scores import accuracy_by_iou, confused_pairs, score_tests
from whosthat.metrics import best_temperature, bootstrap_interval, group_interval

PREDICTIONS = pd.DataFrame(
    {
        "id": list("wxyz"),
        "label": list("AAAB"),
        "guess_1": list("ABBB"),
        "guess_2": list("BACA"),
        "nearest_iou": [1.0, 0.75, 0.55, 0.5],
        "probability": [1.0, 0.92, 0.5, 0.52],
    }
).assign(tier="clean")


def test_scores_match_a_case_worked_by_hand():
    tests = {"withheld-clean": PREDICTIONS, "withheld-far": PREDICTIONS[2:]}
    clean, far = score_tests(tests, EvaluateSettings(resamples=500, seed=0))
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


def test_class_figures_match_a_case_worked_by_hand():
    by_class = scores.class_scores(PREDICTIONS).set_index("label").to_numpy()
    assert by_class == pytest.approx(np.array([[1, 1 / 3, 0.5, 3], [1 / 3, 1, 0.5, 1]]))
    cells = [["A", "A", 1], ["A", "B", 2], ["B", "B", 1]]
    assert scores.confusions(PREDICTIONS).to_numpy().tolist() == cells
    averages = scores.averages(PREDICTIONS).iloc[0]
    assert averages["macro_precision"] == pytest.approx(2 / 3)
    assert averages["weighted_precision"] == pytest.approx(10 / 12)
    assert averages["calibration_error"] == pytest.approx((0.46 + 0.01) / 2)


def test_two_classes_get_an_interval_from_their_groups_of_copies():
    groups = np.arange(400)
    hits, labels = groups % 2 == 0, groups // 200
    once = group_interval(hits, labels, groups, 2000, 0)
    assert once == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.005)
    copied = (np.tile(column, 3) for column in (hits, labels, groups))
    assert group_interval(*copied, 2000, 0) == pytest.approx(once)


def test_six_right_answers_prove_little():
    interval = group_interval(np.ones(6, bool), np.arange(6) % 2, np.arange(6), 100, 0)
    assert interval == pytest.approx((0.61, 1), abs=0.005)


def test_the_temperature_undoes_overconfidence_and_claims_no_certainty():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert best_temperature(3 * logits, targets) == pytest.approx(3, rel=0.05)
    temperature = best_temperature(np.eye(2), np.arange(2))
    assert 1 / (1 + np.exp(-1 / temperature)) == pytest.approx(0.875, abs=0.001)
