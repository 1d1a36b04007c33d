"""Tallies of the model's answers. An answer has `label`, `style`, `text` and `guess`."""

from typing import Any

import numpy as np
import pandas as pd

from whosthat.vlm.space import ranks_of

WELL_NAMED = 0.9


def _hits(answers: pd.DataFrame) -> pd.Series:
    return answers["guess"].eq(answers["label"]).fillna(False).astype(float)


def by_species(answers: pd.DataFrame) -> pd.DataFrame:
    """Over the pictures in `answers`: how often each is named, and its name is given to others."""
    wrong = answers[_hits(answers) == 0].groupby("guess")["label"]
    table = _hits(answers).groupby(answers["label"], sort=False).mean().to_frame("accuracy")
    table["given_to_others"] = wrong.size().reindex(table.index, fill_value=0)
    table["others"] = wrong.nunique().reindex(table.index, fill_value=0)
    return table


def by_species_and_style(answers: pd.DataFrame) -> pd.DataFrame:
    accuracies = _hits(answers).groupby([answers["label"], answers["style"]]).mean().unstack()
    counts = by_species(answers).drop(columns="accuracy")
    return counts.join(accuracies.add_prefix("accuracy_")).reset_index()


def well_named(answers: pd.DataFrame) -> list[str]:
    table = by_species(answers[answers["style"] == "high"])
    return table.index[table["accuracy"] >= WELL_NAMED].tolist()


def best_named(answers: pd.DataFrame, count: int) -> list[str]:
    """A small model may name none well."""
    accuracy = by_species(answers[answers["style"] == "high"])["accuracy"]
    return accuracy[accuracy > 0].nlargest(count).index.tolist()


def only_for_others(answers: pd.DataFrame) -> pd.DataFrame:
    table = by_species(answers).query("accuracy == 0 and given_to_others > 0")
    return table.drop(columns="accuracy").sort_values(
        "given_to_others", ascending=False, kind="stable"
    )


def summarise_answers(answers: pd.DataFrame, species: pd.DataFrame) -> dict[str, Any]:
    """A species with two types counts under both."""
    facts = species.set_index("name").loc[answers["label"]].set_axis(answers.index)
    table = answers.assign(hit=_hits(answers), type=facts["types"].str.split("/"))
    table["generation"] = facts["generation"]

    def accuracy_by(key: str) -> dict[str, dict[str, float]]:
        means = table.explode(key).groupby(["style", key])["hit"].mean()
        return {style: means[style].to_dict() for style in table["style"].unique()}

    return {
        "species": answers["label"].nunique(),
        "answers": len(answers),
        "accuracy": table.groupby("style")["hit"].mean().to_dict(),
        "gives_a_name": float(answers["guess"].notna().mean()),
        "by_type": accuracy_by("type"),
        "by_generation": accuracy_by("generation"),
        "well_named": well_named(answers),
        "best_named": best_named(answers, 10),
        "only_for_others": only_for_others(answers).to_dict("index"),
    }


def without_priors(scores: np.ndarray) -> np.ndarray:
    """A name's prior is its mean log-likelihood over the other pictures. No label is used."""
    return scores - (scores.sum(axis=0) - scores) / (len(scores) - 1)


def summarise_likelihoods(scores: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    summary: dict[str, Any] = {"species": len(targets), "names": scores.shape[1]}
    for key, values in (("plain", scores), ("corrected", without_priors(scores))):
        ranks = ranks_of(values, targets)
        summary[key] = {
            "top1": float((ranks == 1).mean()),
            "top5": float((ranks <= 5).mean()),
            "median_rank": float(np.median(ranks)),
            "distinct_guesses": len(set(values.argmax(axis=1))),
        }
    return summary
