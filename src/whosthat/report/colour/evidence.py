"""Everything that the colour report may draw on."""

import io
from typing import Any

import pandas as pd

from whosthat.data.picture_set import PictureSet
from whosthat.imaging.picture import bounded
from whosthat.records.names import UNSEEN
from whosthat.report.common.evidence import RunEvidence, read_table
from whosthat.report.common.rendering import embedded
from whosthat.workspace.layout import Workspace

THUMBNAIL = 160


class Evidence(RunEvidence):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.dataset = PictureSet(workspace)
        self.averages, self.classes, self.calibration, self.rejected = (
            read_table(workspace, name)
            for name in ("averages", "classes", "calibration", "left_out")
        )

    def winners(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the winner on the honest test."""
        return table[(table["run"] == self.winner) & (table["test"] == UNSEEN)]

    def _picture(self, row: int) -> str:
        file = io.BytesIO()
        bounded(self.dataset.picture(row), THUMBNAIL).save(file, "JPEG", quality=85)
        return embedded(file.getvalue(), "jpeg")

    def worst_mistakes(self, count: int) -> list[dict[str, Any]]:
        """The most confident ones, each beside a training picture of the class that was guessed."""
        images, predictions = self.dataset.images, self.predictions[self.winner]
        trained = images[(images["split"] == "train") & self.dataset.is_clean]
        examples = trained.reset_index().drop_duplicates("label").set_index("label")["index"]
        rows = pd.Series(images.index, images["id"])
        wrong = predictions[
            ~predictions["leaked"] & (predictions["guess_1"] != predictions["label"])
        ]
        worst = wrong.sort_values("probability", ascending=False, kind="stable")
        return [
            {
                "mistake": mistake,
                "picture": self._picture(rows[mistake.Index]),
                "example": self._picture(examples[mistake.guess_1]),
            }
            for mistake in worst.drop_duplicates("group").head(count).itertuples()
        ]
