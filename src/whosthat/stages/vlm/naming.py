"""Ask the model to name each picture, and to describe some species from their names alone."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from whosthat.data.gallery import STYLES, Gallery, drawn
from whosthat.data.species import species_names
from whosthat.records.bundles import write_bundle
from whosthat.vlm import naming
from whosthat.vlm.branches import read
from whosthat.vlm.journal import Journal, resumable
from whosthat.vlm.looking import answer
from whosthat.vlm.model import Vlm
from whosthat.vlm.parsing import NameParser
from whosthat.vlm.prompts import DESCRIBING
from whosthat.vlm.sampling import sample
from whosthat.workspace.layout import Workspace

if TYPE_CHECKING:
    from whosthat.config.vlm import VlmParams

DESCRIPTION = {"samples": 1, "temperature": 0, "tokens": 48}


def _answers(journal: Journal, gallery: Gallery, style: str, params: VlmParams) -> pd.DataFrame:
    settings = params.naming
    asked = set(drawn(gallery.names, settings.species, settings.seed))
    names = [name for name in gallery.having(style) if name in asked]
    found = journal.over_pictures(
        f"Naming {style} pictures",
        names,
        partial(gallery.pixels, style, side=journal.vlm.settings.size),
        lambda pictures, part: {
            "texts": answer(journal.vlm, pictures, [f"{style}/{name}" for name in part], settings)
        },
        settings,
    )
    table = pd.DataFrame({"label": names, "style": style, "text": found["texts"].tolist()})
    return table.explode("text")


def _descriptions(vlm: Vlm, answers: pd.DataFrame, params: VlmParams) -> pd.DataFrame:
    count, greedy, rows = params.naming.described, params.naming.model_copy(update=DESCRIPTION), []
    kinds = {"best named": naming.best_named(answers, count)}
    kinds["only for others"] = naming.only_for_others(answers).index[:count].tolist()
    for kind, names in kinds.items():
        for name in names:
            start = read(vlm, vlm.text_prompt(DESCRIBING.format(name))[0])
            rows.append((name, kind, sample(start, [name], greedy).item()))
    return pd.DataFrame(rows, columns=["label", "kind", "text"])


def run(workspace: Workspace, params: VlmParams) -> None:
    gallery, vlm = Gallery(workspace, params.gallery), Vlm(params.model.at(params.naming.size))
    parse = NameParser(species_names(workspace.species_table).values())
    with resumable(workspace, "naming", vlm) as journal:
        tables = [_answers(journal, gallery, style, params) for style in STYLES]
        answers = pd.concat(tables, ignore_index=True)
        answers["guess"] = answers["text"].map(parse).astype("str")
        parts = {"answers": answers, "descriptions": _descriptions(vlm, answers, params)}
        write_bundle(workspace.data("vlm/naming"), parts, size=vlm.settings.size)
