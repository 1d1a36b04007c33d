"""The pipelines within reach of the working folder."""

from pathlib import Path

from whosthat.workspace.layout import Workspace


def pipeline_roots() -> list[Path]:
    """The project's own, then its studies'. Outside a project, the working folder."""
    root = Workspace(Path.cwd()).checkout
    return [root, *sorted(root.glob("pipelines/*/"))]
