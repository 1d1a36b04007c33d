"""Name parsing, Confusion Rank, retrieval and probes, on cases with a known answer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.project import REPOSITORY

from whosthat.config.vlm import ProbeSettings
from whosthat.data.species import species_names
from whosthat.vlm import naming
from whosthat.vlm.confusion import confusion_rank, rank_table
from whosthat.vlm.gallery import labelled
from whosthat.vlm.geometry import neighbours
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.probes import Probes
from whosthat.vlm.retrieval import chosen, retrieval_by_layer
from whosthat.vlm.space import Vectors, cosines, lookalikes
from whosthat.vlm.steering import Intervention, random_like

NAMES = list(species_names(REPOSITORY / "data/species.csv").values())
ANSWERS = {
    "The Pokémon in the image is **Mr. Mime**.": "Mr. Mime",
    "mr mime": "Mr. Mime",
    "It is not Mr. Mime, it's Mime Jr.!": "Mime Jr.",
    "That's Farfetch'd!": "Farfetch’d",
    "Farfetched": "Farfetch’d",
    "Nidoran♀": "Nidoran♀",
    "Nidoran (male)": "Nidoran♂",
    "A female Nidoran": "Nidoran♀",
    "It is a Nidoran.": None,
    "This is Mewtwo, a clone of Mew.": "Mewtwo",
    "This is _Mew_, from which Mewtwo was made.": "Mew",
    "Porygon 2": "Porygon2",
    "PORYGON-Z": "Porygon-Z",
    "### Flabebe": "Flabébé",
    "Pikachu's tail": "Pikachu",
    "The evolved form of Pikachu: **Raichu**": "Raichu",
    "**Answer:** Ho-Oh": "Ho-Oh",
    "It isn't Pikachu but Raichu": "Raichu",
    "I'm not sure, but it could be Eevee.": "Eevee",
    "I cannot tell whether it is Pikachu or Raichu.": None,
    "There are many, such as Pikachu, Eevee, and Snorlax.": None,
    "I'm sorry, I can’t identify it.": None,
    "A bra, an abracadabra and a mewing cat": None,
    "It is not Pikachu, Raichu, or Pichu": None,
    "I can't be sure - it looks like Pikachu": "Pikachu",
    "": None,
}


@pytest.mark.parametrize(("text", "name"), ANSWERS.items())
def test_names_are_read_as_models_write_them(text, name):
    assert NameParser(NAMES)(text) == name


def test_every_name_reads_as_itself_and_every_label_is_a_species():
    parse = NameParser(NAMES)
    assert [parse(f'It is "{name.upper()}".') for name in NAMES] == NAMES
    assert {*labelled("animal"), *labelled("group")} < set(NAMES)


def test_confusion_rank_on_a_case_worked_out_by_hand():
    angles = np.radians([0, 10, 30, 70])
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    ranks = rank_table(cosines(points, points))
    assert ranks.tolist() == [[1, 2, 3, 4], [2, 1, 3, 4], [3, 2, 1, 4], [4, 3, 2, 1]]
    # The wrong pairs have ranks 2, 4, 2 and 4. The three right ones would pull the median to 2.
    targets, guesses = np.array([[0, 0, 3, 2, 1, 1, 1], [1, 3, 2, 3, 1, 1, 1]])
    found = confusion_rank(ranks, targets, guesses, 200, 0)
    assert [found[key] for key in ("rank", "pairs", "distinct_guesses")] == [3, 4, 3]
    assert not found["enough"]
    assert confusion_rank(ranks, targets, targets, 200, 0)["rank"] is None
    assert rank_table(np.ones((3, 3))).diagonal().tolist() == [1, 1, 1]


def test_confusion_rank_finds_a_planted_effect_and_no_other():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((100, 8))
    ranks, targets = rank_table(cosines(points, points)), rng.integers(100, size=300)
    near = np.argsort(ranks, axis=1)[targets, rng.integers(1, 10, 300)]
    planted = confusion_rank(ranks, targets, near, 2000, 0)
    assert planted["enough"] and planted["rank"] < 8 and 45 < planted["null"] < 57
    assert planted["p"] == 1 / 2001
    favourites = [rng.zipf(1.5, 300) % 100 for _ in range(40)]  # biased, but blind to the target
    ps = [confusion_rank(ranks, targets, guesses, 100, 0)["p"] for guesses in favourites]
    assert 0.35 < np.mean(ps) < 0.7 and np.mean(np.array(ps) < 0.05) <= 0.1


def test_answers_are_tallied():
    guesses = {"A": ["A"] * 9 + ["B"], "B": ["C"] * 5 + [None] * 5, "C": ["B", "C"] + [None] * 8}
    answers = pd.Series(guesses, name="guess").explode().rename_axis("label").reset_index()
    species = pd.DataFrame(
        {"name": list("ABC"), "types": ["X/Y", "Y", "Z"], "generation": list("112")}
    )
    found = naming.summarise_answers(answers.astype("str").assign(style="high"), species)
    assert found["accuracy"] == {"high": pytest.approx(10 / 30)}
    assert found["by_type"]["high"] == pytest.approx({"X": 0.9, "Y": 0.45, "Z": 0.1})
    assert found["by_generation"]["high"] == pytest.approx({"1": 0.45, "2": 0.1})
    assert found["well_named"] == ["A"]
    assert found["only_for_others"] == {"B": {"given_to_others": 2, "others": 2}}


def test_a_favourite_name_loses_its_lead_with_its_prior():
    scores = np.eye(5) + np.array([9, 0, 0, 0, 0])
    found = naming.summarise_likelihoods(scores, np.arange(5))
    assert (found["plain"]["top1"], found["corrected"]["top1"]) == (0.2, 1)


@pytest.fixture
def vectors():
    """The styles agree at layer 1 for the first 30 species, and at layer 2 for the rest."""
    high, low = np.random.default_rng(0).standard_normal((2, 60, 3, 64), np.float32)
    low[:30, 1], low[30:, 2] = high[:30, 1], high[30:, 2]
    rows = np.delete(np.arange(60), 4)
    return Vectors(NAMES[:60], np.arange(1, 61), high + 5, low[rows] - 5, rows, high[:3])


def test_the_reported_species_do_not_choose_the_layer(vectors):
    table = retrieval_by_layer(vectors, 30)
    found, fixed = chosen(table), chosen(table, 1)
    assert (found["layer"], found["tuning_top1"], found["queries"]) == (2, 1, 29)
    assert found["top1"] < 0.2 and fixed["top1"] == 1
    moved = vectors.high.copy()
    moved[:30] *= np.arange(64)
    assert retrieval_by_layer(replace(vectors, high=moved), 30)["tuning"].equals(table["tuning"])


def test_probes_read_what_is_there_and_a_family_does_not_give_its_type_away(vectors):
    rng, families = np.random.default_rng(1), np.arange(60) // 3
    kinds = rng.integers(4, size=20)[families]
    high = vectors.high.copy()
    high[:, 0] = 0.1 * high[:, 0] + rng.standard_normal((20, 64))[families]
    high[:, 2] = high[:, 2] + 3 * rng.standard_normal((4, 64))[kinds]
    species = pd.DataFrame({"name": NAMES[:60], "family": families, "types": kinds.astype(str)})
    probes = Probes(
        replace(vectors, high=high), species.set_axis(vectors.numbers), 30, ProbeSettings()
    )
    lens = np.stack([np.zeros((60, 60)), -np.eye(60), np.eye(60)], axis=1)
    by_family, by_species, by_type = (probes.scores(layer, lens) for layer in range(3))
    assert by_species["probe/species"] == 1 and by_species["shuffled/species"] < 0.15
    assert by_type["probe/type"] == 1 and by_family["probe/type"] < 0.6
    assert [s["rank/lens"] for s in (by_family, by_species, by_type)] == [30.5, 60, 1]


def test_neighbours_and_pooled_lookalikes(vectors):
    vectors.high[7] = vectors.high[3] + 0.01
    table = neighbours(vectors, 1).set_index(["label", "space"])
    assert set(table.loc[NAMES[3], "nearest"]) == {NAMES[7]}
    noise = 30 * np.random.default_rng(2).standard_normal(vectors.high[0].shape)
    views = np.stack([vectors.high[9] + noise, vectors.high[9] - noise])
    *single, pooled = lookalikes(vectors, 1, "standardised", views)
    assert pooled.argmax() == 9 and pooled[9] > 0.9 > 0.5 > max(row[9] for row in single)


def test_steering_vectors_and_their_random_control_have_one_length(vectors):
    centred, standardised = (
        Intervention(k, 1, 3).vectors(vectors, [2, 5]) for k in ("centred", "standardised")
    )
    np.testing.assert_allclose(centred, 3 * (vectors.high[[2, 5], 1] - vectors.high[:, 1].mean(0)))
    for other in (standardised, random_like(centred, 0)):
        np.testing.assert_allclose(*np.linalg.norm([other, centred], axis=2), rtol=1e-5)
        assert not np.allclose(other, centred)
