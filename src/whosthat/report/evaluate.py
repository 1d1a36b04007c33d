"""`whosthat evaluate`: a released model's scores on a labelled folder, as `identify` answers it."""

import hashlib
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from whosthat.config.data import BY_DEFAULT, LabelSettings
from whosthat.data.dataset import Dataset
from whosthat.data.folders import read_file
from whosthat.data.labels import labelled_folder
from whosthat.data.shards import Shards
from whosthat.data.species import plain_name
from whosthat.deploy.predictor import Answer, OnnxClassifier
from whosthat.errors import WhosthatError, listed
from whosthat.identify import Identifier
from whosthat.imaging.preprocess import picture_of
from whosthat.metrics import group_interval, macro_accuracy, wilson
from whosthat.report.output import page_path, print_notes, write_page
from whosthat.report.page import embedded_image, render
from whosthat.system import track
from whosthat.workspace import Workspace, pipeline_roots

RESAMPLES, MISTAKES_SHOWN, THUMBNAIL = 2000, 300, 160


def known_names(model: OnnxClassifier, labels: Iterable[str]) -> dict[str, str]:
    """The model's own name for each label that it knows: `mr-mime` is Mr. Mime."""
    own: list[str] = model.card["labels"]
    spellings = [str, str.casefold, *([plain_name] if model.species else [])]
    found: dict[str, str] = {}
    for spell in reversed(spellings):  # the strictest has the last word
        names = {spell(name): name for name in own if spell(name)}
        found |= {label: names[spell(label)] for label in labels if spell(label) in names}
    return found


def training_files(model: OnnxClassifier) -> set[str] | None:
    """The SHA-256 of each file that it trained on. None if its data is not within reach."""
    for root in dict.fromkeys([model.path.resolve().parent.parent, *pipeline_roots()]):
        workspace = Workspace(root).colour(False) if model.kind == "colour" else Workspace(root)
        with suppress(WhosthatError, OSError):
            dataset = Dataset(workspace, verify_shards=False)
            if dataset.digest != model.card["data_digest"]:
                continue
            rows = dataset.training_rows([], extra=True, refit=model.card["trained_on_tests"])
            originals = dataset.originals.manifest.iloc[dataset.images["item"].iloc[rows]]
            if model.kind == "colour":
                return set(originals["file_sha256"])
            files = Shards(workspace.data("raw"), verify_shards=False).manifest
            return set(files.loc[files["id"].isin(originals["parent"]), "sha256"])
    return None


@dataclass(frozen=True)
class Evaluation:
    answers: pd.DataFrame  # a row for each scored file
    left_out: dict[str, str]  # the reason, by file
    unchecked: list[str]  # the models whose training files are not known
    files: dict[str, Path]  # by the name in `answers`
    identifier: Identifier  # with the models that answered, already loaded

    @property
    def by_class(self) -> pd.DataFrame:
        classes = self.answers.groupby("label", as_index=False)
        table = classes.agg(images=("right", "size"), top1=("right", "mean"), sure=("sure", "mean"))
        return table.sort_values("top1", kind="stable")

    @property
    def figures(self) -> dict[str, Any]:
        """A label that the model does not know counts as a mistake: the picture is not named."""
        table = self.answers
        hits, labels, sure = (table[key].to_numpy() for key in ("right", "label", "sure"))
        low, high = group_interval(hits, labels, table["sha256"].to_numpy(), RESAMPLES, 0)
        shares = {"top1": hits.mean(), "macro_top1": macro_accuracy(hits, labels)}
        shares |= {"ci_low": low, "ci_high": high, "sure": sure.mean()}
        bounds = wilson(hits.mean(), table["sha256"].nunique())
        shares |= dict(zip(("top1_ci_low", "top1_ci_high"), bounds, strict=True))
        parts = {"right_when_sure": hits[sure], "top1_known": hits[table["known"]]}
        return {
            "images": len(table),
            "classes": table["label"].nunique(),
            **{key: round(max(0.0, float(value)), 5) for key, value in shares.items()},
            **{key: round(part.mean(), 5) if len(part) else None for key, part in parts.items()},
            "models": table["model"].value_counts().to_dict(),
            "unknown_labels": table.loc[~table["known"], "label"].value_counts().to_dict(),
            "trained_on": table.loc[table["trained_on"], "path"].tolist(),
            "training_files_unknown": self.unchecked,
            "left_out": [{"path": path, "reason": why} for path, why in self.left_out.items()],
            "by_class": self.by_class.round(5).to_dict("records"),
        }


def score_folder(
    folder: Path, model: str | None, settings: LabelSettings = BY_DEFAULT
) -> Evaluation:
    (files, labels), identifier = labelled_folder(folder, settings), Identifier(model)
    print_notes(labels.notes)
    left_out = dict(labels.unlabelled)
    names, rows = [name for name in files if name not in left_out], []
    outcomes = identifier.identify_all([files[name] for name in names], top=1)
    for name, answer in zip(names, track(outcomes, len(names), "Identifying"), strict=True):
        if not isinstance(answer, Answer):
            left_out[name] = str(answer)
            continue
        row = {"path": name, "label": labels.places[name].label}
        row |= {"kind": answer.kind, "model": answer.model}
        row |= {"sha256": hashlib.sha256(read_file(files[name])).hexdigest()}
        (guess,) = answer.guesses
        rows.append(
            row | {"guess": guess.label, "probability": guess.probability, "sure": answer.sure}
        )
    if not rows:
        reasons = listed("Files left out", [f"{name}: {why}" for name, why in left_out.items()])
        needs = f"{folder} needs a folder of readable images for each class, or a table of labels."
        raise WhosthatError("\n".join([needs, *reasons]))

    tables, unchecked = [], []
    for kind, table in pd.DataFrame(rows).groupby("kind"):
        own = identifier.models[kind]
        truth, trained = (
            table["label"].map(known_names(own, set(table["label"]))),
            training_files(own),
        )
        unchecked += [table["model"].iloc[0]] if trained is None else []
        checks = {"known": truth.notna(), "right": truth == table["guess"]}
        tables.append(table.assign(**checks, trained_on=table["sha256"].isin(trained or ())))
    return Evaluation(pd.concat(tables).sort_index(), left_out, unchecked, files, identifier)


def _summary(figures: dict[str, Any]) -> str:
    lines = [
        "{images:,} images of {classes:,} classes",
        "Top-1:        {top1:.1%} ({top1_ci_low:.1%} to {top1_ci_high:.1%})",
        "Macro top-1:  {macro_top1:.1%} ({ci_low:.1%} to {ci_high:.1%})",
        "Sure:         {sure:.1%}"
        + (", and right in {right_when_sure:.1%} of those" if figures["sure"] else ""),
    ]
    if figures["unknown_labels"] and figures["top1_known"] is not None:
        lines.append("Top-1 on the labels that the model knows: {top1_known:.1%}")
    weak = (row for row in figures["by_class"] if row["top1"] < 1)
    lists = {
        "Models that answered": [f"{name}: {count:,}" for name, count in figures["models"].items()],
        "Classes with a mistake": ["{label}: {top1:.0%} of {images:,}".format(**r) for r in weak],
        "Labels that the model does not know, which count as mistakes": [
            f"{label}: {count:,}" for label, count in figures["unknown_labels"].items()
        ],
        "Files left out": ["{path}: {reason}".format(**entry) for entry in figures["left_out"]],
    }
    details = [line for title, rows in lists.items() if rows for line in listed(title, rows)]
    return "\n".join([*(line.format(**figures) for line in lines), *details])


def _mistakes(evaluation: Evaluation) -> list[dict[str, Any]]:
    """The surest first. They are answered again, so that no other picture's pixels are kept."""
    answers = evaluation.answers
    wrong = answers[~answers["right"]].sort_values(["sure", "probability"], ascending=False)
    rows = wrong.head(MISTAKES_SHOWN).to_dict("records")
    paths = [evaluation.files[row["path"]] for row in rows]
    outcomes = evaluation.identifier.identify_all(paths)
    for row, path, answer in zip(rows, paths, outcomes, strict=True):
        with suppress(WhosthatError):  # a wholly transparent file has an answer, but no picture
            row["picture"] = embedded_image(picture_of(read_file(path), THUMBNAIL), "jpeg")
        if isinstance(answer, Answer):
            row["seen"] = embedded_image(Image.fromarray(answer.seen), "jpeg")
    return rows


def evaluate_folder(
    folder: Path,
    model: str | None,
    page: Path | None,
    as_json: bool,
    settings: LabelSettings = BY_DEFAULT,
) -> None:
    page = page_path(folder, page, "Evaluation")
    evaluation = score_folder(folder, model, settings)
    figures = evaluation.figures
    print(json.dumps(figures) if as_json else _summary(figures), flush=True)
    notes = []
    if trained := figures["trained_on"]:
        notes += listed("Warning: files that the model trained on, which flatter it", trained)
    for name in evaluation.unchecked:
        notes.append(f"The data of {name} is not here, so its training files were not looked for.")
    print_notes(notes)
    html = render(
        "evaluate.html",
        **figures,
        name=folder.resolve().name,
        wrong=int((~evaluation.answers["right"]).sum()),
        mistakes=_mistakes(evaluation),
    )
    write_page(page, html)
    print(
        f"The mistakes, with what the model saw: {page}", file=sys.stderr if as_json else sys.stdout
    )
