"""`python -m whosthat.stages [colour-]STAGE [RUN]`: what `dvc.yaml` calls."""

import importlib
import sys
from importlib.util import find_spec
from pathlib import Path

from whosthat import machine, telemetry
from whosthat.config.loading import load_params
from whosthat.config.params import Params
from whosthat.errors import WhosthatError, reporting_failures
from whosthat.workspace.layout import Workspace


def module_of(stage: str) -> str:
    """A colour stage without a module of its own runs the shared one."""
    name = stage.removeprefix("colour-")
    own = f"whosthat.stages.colour.{name}"
    return own if name != stage and find_spec(own) else f"whosthat.stages.{name}"


def main(stage: str, *arguments: str) -> None:
    telemetry.switch_off()
    machine.exit_with_parent()
    machine.keep_freed_memory()
    workspace = Workspace(Path.cwd())
    with reporting_failures():
        params = load_params(workspace.params)
        run = importlib.import_module(module_of(stage)).run
        if not stage.startswith("colour-"):
            run(workspace, params, *arguments)
        elif params.colour is None:
            raise WhosthatError("params.yaml has no `colour` section.")
        else:
            run(workspace.colour(isinstance(params, Params)), params.colour, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
