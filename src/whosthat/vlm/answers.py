"""The stages that ask the model for names: sampled answers, and the likelihood of each name."""

from __future__ import annotations

from functools import partial

import pandas as pd

from whosthat.config.vlm import Study
from whosthat.data.species import species_names
from whosthat.storage import write_bundle
from whosthat.vlm import naming
from whosthat.vlm.features import BatchCache, load_model
from whosthat.vlm.gallery import SILHOUETTE, STYLES, Gallery, drawn
from whosthat.vlm.generate import run_prefill, sample
from whosthat.vlm.generative import Generative
from whosthat.vlm.model import DESCRIBING
from whosthat.vlm.parsing import NameParser
from whosthat.workspace import Workspace

DESCRIPTION = {"samples": 1, "temperature": 0, "tokens": 48}


def _answers(cache: BatchCache, gallery: Gallery, style: str, params: Study) -> pd.DataFrame:
    settings = params.naming
    asked = set(drawn(gallery.names, settings.species, settings.seed))
    names = [name for name in gallery.having(style) if name in asked]
    found = cache.in_batches(
        f"Naming {style} pictures",
        names,
        partial(gallery.pixels, style, image_size=cache.vlm.settings.size),
        lambda pictures, part: {
            "texts": cache.vlm.answer(pictures, [f"{style}/{name}" for name in part], settings)
        },
        settings,
    )
    table = pd.DataFrame({"label": names, "style": style, "text": found["texts"].tolist()})
    return table.explode("text")


def _descriptions(vlm: object, answers: pd.DataFrame, params: Study) -> pd.DataFrame:
    count, greedy, rows = params.naming.described, params.naming.model_copy(update=DESCRIPTION), []
    kinds = {"best named": naming.best_named(answers, count)}
    kinds["only for others"] = naming.only_for_others(answers).index[:count].tolist()
    if isinstance(vlm, Generative):
        for kind, name in ((kind, name) for kind, names in kinds.items() for name in names):
            start = run_prefill(vlm, vlm.text_prompt(DESCRIBING.format(name))[0])
            rows.append((name, kind, sample(start, [name], greedy).item()))
    return pd.DataFrame(rows, columns=["label", "kind", "text"])


def sample_names(workspace: Workspace, params: Study) -> None:
    """Ask the model to name each picture, and to describe some species from their names alone."""
    gallery, vlm = (
        Gallery(workspace, params.gallery),
        load_model(workspace, params.model.at(params.naming.size)),
    )
    parse = NameParser(species_names(workspace.species_table).values())
    cache = BatchCache(workspace, vlm, __name__)
    styles = [*STYLES, *[SILHOUETTE] * params.naming.silhouettes]
    tables = [_answers(cache, gallery, style, params) for style in styles]
    answers = pd.concat(tables, ignore_index=True)
    answers["guess"] = answers["text"].map(parse).astype("str")
    parts = {"answers": answers, "descriptions": _descriptions(vlm, answers, params)}
    write_bundle(workspace.vlm("naming"), parts, size=vlm.settings.size)


def score_names(workspace: Workspace, params: Study) -> None:
    """Score every name of the gallery as the answer to some of its pictures."""
    gallery, vlm = Gallery(workspace, params.gallery), load_model(workspace, params.model)
    labels = drawn(gallery.names, params.likelihood.species, params.likelihood.seed)
    cache = BatchCache(workspace, vlm, __name__)
    found = cache.in_batches(
        "Weighing names",
        labels,
        partial(gallery.pixels, "high", image_size=params.model.size),
        lambda pictures, _: {"scores": vlm.weigh_names(pictures, gallery.names)},
        gallery.names,
    )
    write_bundle(workspace.vlm("likelihood"), found, labels=labels, names=gallery.names)
