"""Pictures for the report, and the rules by which they are chosen."""

import io
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from whosthat.report.common.rendering import embedded
from whosthat.report.silhouette.evidence import Evidence

RUNS_PER_CARD = 2


class Gallery:
    def __init__(self, evidence: Evidence, examples: int) -> None:
        self.evidence, self.examples = evidence, examples
        self.images = evidence.dataset.images.reset_index(names="row").set_index("id", drop=False)
        self.tested = self.images[self.images["split"] == "test"]

    def picture(self, image_id: str, mirrored: bool = False) -> str:
        pixels = self.evidence.dataset.pixels(np.array([self.images.at[image_id, "row"]]))[0]
        file = io.BytesIO()
        Image.fromarray(pixels[:, ::-1] if mirrored else pixels).save(file, "PNG")
        return embedded(file.getvalue())

    def _guesses(self, image_id: str) -> list[dict[str, Any]]:
        guesses = []
        for run in self.evidence.runs[:RUNS_PER_CARD]:
            row = self.evidence.predictions[run].loc[image_id]
            guesses.append({"run": run, "label": row.guess_1, "right": row.guess_1 == row.label})
        return guesses

    def _draw(self, images: pd.DataFrame) -> pd.DataFrame:
        """A fixed random draw, one image for each species."""
        return images.sample(frac=1, random_state=0).drop_duplicates("label").head(self.examples)

    def inputs(self) -> list[dict[str, Any]]:
        """Familiar outlines in every tier, drawn without looking at any prediction."""
        familiar, rows = self.tested[self.tested["side"] == "train"], []
        for example in self._draw(familiar).itertuples():
            noisy = [
                {
                    "tier": copy.tier,
                    "picture": self.picture(copy.id),
                    "guesses": self._guesses(copy.id),
                }
                for copy in familiar[familiar["outline"] == example.outline].itertuples()
            ]
            rows.append(
                {"label": example.label, "clean": self.picture(example.outline), "noisy": noisy}
            )
        return rows

    def _pairs(self, images: pd.DataFrame) -> list[dict[str, Any]]:
        return [
            {
                "label": image.label,
                "picture": self.picture(image.id),
                "reference": self.picture(image.nearest, bool(image.nearest_mirrored)),
                "mirrored": bool(image.nearest_mirrored),
                "iou": image.nearest_iou,
                "guesses": self._guesses(image.id),
            }
            for image in images.itertuples()
        ]

    def outcomes(self, right: bool) -> list[dict[str, Any]]:
        clean = self.tested[self.tested["tier"] == "clean"]
        guesses = self.evidence.predictions[self.evidence.winner]["guess_1"].loc[clean.index]
        return self._pairs(self._draw(clean[(guesses == clean["label"]) == right]))

    def overlap_range(self) -> list[dict[str, Any]]:
        """Evenly spaced in rank, from the withheld outline nearest to training to the farthest."""
        clean = self.tested[self.tested["tier"] == "clean"]
        ranked = clean.sort_values("nearest_iou", ascending=False, kind="stable")
        places = np.linspace(0, len(ranked) - 1, min(self.examples, len(ranked))).round()
        return self._pairs(ranked.iloc[places.astype(int)])
