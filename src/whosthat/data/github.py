"""Some files of one commit of a large Git repository, without the rest of it."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whosthat.errors import WhosthatError


@contextmanager
def checked_out(url: str, commit: str, files: list[str]) -> Iterator[Path]:
    """One fetch and one checkout: GitHub limits the rate of asking file by file."""
    if shutil.which("git") is None:
        raise WhosthatError(f"git is needed to download {url}. Install it.")
    with tempfile.TemporaryDirectory() as folder:
        steps = [
            ["init", "--quiet"],
            ["remote", "add", "--", "origin", url],
            ["sparse-checkout", "set", "--no-cone", *(f"/{file}" for file in files)],
            ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "--", "origin", commit],
            ["checkout", "--quiet", "FETCH_HEAD"],
        ]
        for step in steps:
            outcome = subprocess.run(["git", *step], cwd=folder, capture_output=True, text=True)
            if outcome.returncode:
                reason = outcome.stderr.strip().rpartition("\n")[2]
                raise WhosthatError(
                    f"could not download {url} (git: {reason}). "
                    "Check your connection, or set WHOSTHAT_MIRROR."
                )
        yield Path(folder)
