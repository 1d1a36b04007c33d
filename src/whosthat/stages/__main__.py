"""`python -m whosthat.stages STAGE [RUN]`: what `dvc.yaml` calls, from the pipeline's folder."""

import importlib
import sys
from pathlib import Path

from whosthat import machine, telemetry
from whosthat.config.params import load_params
from whosthat.errors import reporting_failures
from whosthat.workspace.layout import Workspace


def main(stage: str, *arguments: str) -> None:
    telemetry.switch_off()
    machine.exit_with_parent()
    machine.keep_freed_memory()
    workspace = Workspace(Path.cwd())
    with reporting_failures():
        params = load_params(workspace.params)
        importlib.import_module(f"whosthat.stages.{stage}").run(workspace, params, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
