"""The data set of a workspace's task."""

from collections.abc import Mapping
from typing import Any

from whosthat.data.dataset import Dataset
from whosthat.data.picture_set import PictureSet
from whosthat.data.silhouette_set import SilhouetteSet
from whosthat.errors import WhosthatError
from whosthat.records.files import read_json
from whosthat.workspace.layout import Workspace


def open_dataset(workspace: Workspace, recipe: Mapping[str, Any]) -> Dataset:
    if workspace.task == "colour":
        return PictureSet(workspace, recipe["size"], recipe["trim"])
    return SilhouetteSet(workspace.on_split(recipe.get("split")))


def validated_dataset(workspace: Workspace, recipe: Mapping[str, Any]) -> Dataset:
    """The data, if it is the data that passed the gate."""
    dataset, gate = open_dataset(workspace, recipe), workspace.on_split(recipe.get("split")).gate
    if not gate.exists() or read_json(gate).get("data_digest") != dataset.digest:
        raise WhosthatError("this data has not passed validation. Run `dvc repro`.")
    return dataset
