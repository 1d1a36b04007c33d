"""`python -m whosthat.stages [colour-|trials-|vlm-]STAGE [RUN]`: what `dvc.yaml` calls."""

import importlib
import sys
from importlib.util import find_spec
from pathlib import Path

from whosthat import machine, telemetry
from whosthat.config.loading import load_params
from whosthat.config.params import Params
from whosthat.config.trials import Trials
from whosthat.errors import WhosthatError, reporting_failures
from whosthat.workspace.layout import Workspace


def module_of(stage: str) -> str:
    """A section's stage without a module of its own runs the shared one."""
    own = f"whosthat.stages.{stage.replace('-', '.')}"
    return own if find_spec(own) else f"whosthat.stages.{stage.rpartition('-')[2]}"


def main(stage: str, *arguments: str) -> None:
    telemetry.switch_off()
    machine.exit_with_parent()
    machine.keep_freed_memory()
    workspace = Workspace(Path.cwd())
    with reporting_failures():
        params = load_params(workspace.params)
        run = importlib.import_module(module_of(stage)).run
        section = stage.rpartition("-")[0]
        if not (own := getattr(params, section, None) if section else params):
            raise WhosthatError(f"params.yaml has no `{section}` section.")
        if section == "colour":
            workspace = workspace.colour(isinstance(params, Params))
        if isinstance(own, Trials):  # they share the noise and other settings
            workspace, own = workspace.trials(), params.model_copy(update={"train": own.train})
        run(workspace, own, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
