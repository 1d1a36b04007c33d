"""Paths of one pipeline, from the folder that holds its `params.yaml`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

STARTER = Path(__file__).parent / "pipeline" / "starter"  # what `whosthat init` writes


@dataclass(frozen=True)
class Workspace:
    root: Path
    task: str = "silhouette"
    results: str = "results"
    models: str = "models"
    trial_split: str | None = None
    adapter: str | None = None  # the one whose model the vlm stages study

    def trials(self) -> "Workspace":
        """Trials share the silhouettes and the noise, but have their own runs and results."""
        return Workspace(self.root, results="results/trials", models="models/trials")

    def on_split(self, name: str | None) -> "Workspace":
        if name is None:
            return self
        return replace(self, results=f"results/trials/splits/{name}", trial_split=name)

    def colour(self, beside_others: bool) -> "Workspace":
        return Workspace(self.root, "colour", "results/colour" if beside_others else "results")

    def _own(self, folder: str) -> Path:
        return self.root / folder / ("colour" if self.task == "colour" else "")

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def definition(self) -> Path:
        return self.root / "dvc.yaml"

    @property
    def exclusions(self) -> Path:
        return self.root / "exclude.txt"

    def data(self, name: str) -> Path:
        return self._own("data") / name

    def vlm(self, name: str) -> Path:
        return self.data(f"vlm/studies/{self.adapter}/{name}" if self.adapter else f"vlm/{name}")

    def with_adapter(self, name: str | None) -> "Workspace":
        return replace(self, adapter=name)

    @property
    def adapter_folder(self) -> Path | None:
        return self.data(f"vlm/adapters/{self.adapter}") if self.adapter else None

    @property
    def split(self) -> Path:
        return self._of_split("split")

    @property
    def gate(self) -> Path:
        return self._of_split("validated.json")

    def _of_split(self, name: str) -> Path:
        return self.data(f"trials/{self.trial_split}/{name}" if self.trial_split else name)

    def model(self, name: str) -> Path:
        return self._own(self.models) / name

    def result(self, name: str) -> Path:
        return self.root / self.results / name

    def export(self, suffix: str = "") -> Path:
        return self.root / "models" / f"{self.task}{suffix}.onnx"

    def run(self, name: str) -> Path:
        return self.model("runs") / name

    def predictions(self, run: str) -> Path:
        return self.result("predictions") / f"{run}.parquet"

    def scores(self, run: str) -> Path:
        return self.result("scores") / f"{run}.json"

    @property
    def checkout(self) -> Path:
        """The DVC project around this pipeline: a temporary copy under `dvc exp run --temp`."""
        folders = (self.root, *self.root.parents)
        return next((folder for folder in folders if (folder / ".dvc").is_dir()), self.root)

    @property
    def repository(self) -> Path:
        """The user's own project, which outlives any temporary copy."""
        return Path(os.environ.get("DVC_ROOT") or self.checkout).resolve()

    @property
    def has_source(self) -> bool:
        """Whether it is a clone of whosthat, and not a project from `whosthat init`."""
        return (self.checkout / "src" / "whosthat").is_dir()

    @property
    def is_temporary(self) -> bool:
        return self.checkout.resolve() != self.repository

    @property
    def in_experiment(self) -> bool:
        return "DVC_EXP_BASELINE_REV" in os.environ or self.is_temporary

    @property
    def state(self) -> Path:
        """For what must not be a stage output, since DVC deletes those before a stage runs."""
        return self.repository / ".whosthat"

    @property
    def species_table(self) -> Path:
        return self.checkout / "data" / "species.csv"

    @property
    def pipeline(self) -> str:
        return "default" if self.root == self.checkout else self.root.name

    @property
    def features(self) -> Path:
        return self.state / "features"

    def training_state(self, name: str) -> Path:
        return self.state / "training" / name

    def metrics(self, run: str) -> Path:
        return self.result("metrics") / f"{run}.json"

    def fingerprint(self, name: str) -> Path:
        return self.root / ".fingerprints" / name


def pipeline_roots() -> list[Path]:
    """The project's own, then its studies'. Outside a project, the working folder."""
    root = Workspace(Path.cwd()).checkout
    return [root, *sorted(root.glob("pipelines/*/"))]
