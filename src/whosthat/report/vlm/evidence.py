"""Everything that the section may draw on."""

import io

import numpy as np
from PIL import Image

from whosthat.config.vlm import GallerySettings
from whosthat.data.gallery import Gallery, drawn
from whosthat.records.bundles import Bundle
from whosthat.records.files import read_json
from whosthat.report.common.evidence import read_table
from whosthat.report.common.rendering import embedded
from whosthat.vlm.geometry import lookalikes
from whosthat.vlm.labels import labelled
from whosthat.vlm.space import Vectors
from whosthat.workspace.layout import Workspace

EXAMPLES, SIDE = 6, 96
STUDY_EXAMPLES = ["Seel", "Pidgey"]


def as_image(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return embedded(file.getvalue(), "jpeg")


class Evidence:
    def __init__(self, workspace: Workspace, gallery: GallerySettings, own: list[str]) -> None:
        self.figures = read_json(workspace.result("vlm.json"))
        self.layer: int = self.figures["layer"]
        self.layers, self.neighbours, self.confusion, self.descriptions = (
            read_table(workspace, f"vlm/{name}")
            for name in ("layers", "neighbours", "confusion", "descriptions")
        )
        self.curves = Bundle(workspace.data("vlm/retrieval")).table("curves")
        self.answers = Bundle(workspace.data("vlm/naming")).table("answers")
        self.trials = Bundle(workspace.data("vlm/steering"))
        self.vectors = Vectors.read(workspace.data("vlm/vectors/species"))
        self.own = {name: Bundle(workspace.data(f"vlm/vectors/own-{name}")) for name in own}
        self.gallery, self.animals = Gallery(workspace, gallery), labelled("animal")
        board = read_table(workspace, "leaderboard")
        self.subsets = board[board["test"].isin(board.loc[board["model"] == "vlm", "test"])]
        names = self.vectors.names
        examples = [name for name in STUDY_EXAMPLES if name in names] + drawn(names, EXAMPLES, 0)
        self.examples = list(dict.fromkeys(examples))[:EXAMPLES]
        self.answered = drawn(self.answers["label"].unique(), EXAMPLES, 0)

    def picture(self, name: str, style: str = "high") -> str:
        return as_image(self.gallery.pixels(style, [name], SIDE)[0])

    def resembling(self, subject: str) -> list[tuple[str, float]]:
        pictures = self.own[subject].array("vectors")
        pooled = lookalikes(self.vectors, self.layer, "standardised", pictures)[-1]
        return [(self.vectors.names[row], pooled[row]) for row in np.argsort(-pooled)[:4]]

    @property
    def groups(self) -> dict[str, list[str]]:
        kinds, groups = labelled("group"), {}
        for kind in ("bird", "serpent"):
            members = [name for name in self.vectors.names if kinds.get(name) == kind]
            groups[f"{kind}s (model-labelled)"] = members
        naming = self.figures["naming"]
        return groups | {"named best": naming["well_named"] or naming["best_named"]}
