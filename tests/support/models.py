"""Untrained models by name, and refits."""

from dataclasses import replace

from whosthat.config.training import Recipe
from whosthat.models.checkpoint import ModelCard, build_model, read_card
from whosthat.records import CHECKPOINT, read_record
from whosthat.training.loop import Refit
from whosthat.training.train import backbone_of


def card_of(name, classes, size, colour=False, **keys):
    backbone = backbone_of(Recipe(model=name, frozen=False), size)
    steps = {"longest_side": size, "trim": False} if colour else None
    labels = [f"class {number}" for number in range(classes)]
    return ModelCard(name, size, labels, [None] * classes, "0", 1, steps, backbone, **keys)


def untrained(name, classes, size, colour=False, **keys):
    return build_model(card_of(name, classes, size, colour, **keys))


def refit_of(job, folder, rates=(0.1,)):
    """The job that refits the run in `folder`."""
    checkpoint = folder / CHECKPOINT
    refit = Refit(list(rates), read_card(checkpoint), read_record(folder).digest, checkpoint)
    return replace(job, refit=refit)
