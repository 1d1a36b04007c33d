"""Times each command, the Python class and HTTP on a small and a large input, as a table.

    python benchmarks/interfaces.py PICTURES

Run it in a clone after `make repro`. PICTURES has a folder of photos for each species. The small
input is one photo, or five of each of two classes; the large one is spread over all the classes.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from whosthat.identify import Identifier

WHOSTHAT, LARGE = Path(sys.executable).with_name("whosthat"), 200


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def command(*words, folder=None):
    program = [WHOSTHAT, *words] if words[0] not in ("curl", "dvc", "git") else words
    subprocess.run(program, cwd=folder, check=True, capture_output=True)


@contextmanager
def started(*words):
    """Yields the address that it prints, and how long that took to answer."""
    begun = time.perf_counter()
    with subprocess.Popen([WHOSTHAT, *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(w for line in server.stdout for w in line.split() if "http://" in w)
            urllib.request.urlopen(link).close()
            yield link.rstrip("/."), time.perf_counter() - begun
        finally:
            server.terminate()


def times(images, work):
    files, identifier = sorted(images.glob("*/*")), Identifier()
    asked = files if len(files) > 10 else files[:1]
    page, project = ("--page", work / "page.html"), work / "project"
    yield "`identify`", seconds(command, "identify", *asked)
    identifier.identify(files[-1])
    yield "`Identifier`, once loaded", seconds(lambda: [*identifier.identify_all(asked)])
    with started("serve", "--port", "8731") as (address, wait):
        yield "`serve`, until it answers", wait
        command("curl", "--fail", "-F", f"image=@{files[-1]}", f"{address}/api/identify")
        form = [f"-Fimage=@{file}" for file in asked]
        yield (
            "`/api/identify`",
            seconds(command, "curl", "--fail", *form, f"{address}/api/identify"),
        )
    yield "`lookalike`", seconds(command, "lookalike", *asked)
    new = "New", *asked, "--model", "colour", "--out", work / "new.onnx"
    yield "`enrol`", seconds(command, "enrol", *new)
    yield "`evaluate`", seconds(command, "evaluate", images, *page)
    (work / "page.html").unlink()
    yield "`audit --no-backbone`", seconds(command, "audit", images, "--no-backbone", *page)
    yield "`audit`", seconds(command, "audit", images, *page)
    yield "`init`", seconds(command, "init", project, "--images", images)

    def inside(*words):
        return seconds(lambda: command(*words, folder=project))

    yield "`run`, in that project", inside("run")
    inside("git", "add", ".")
    inside("git", "-c", "user.name=benchmark", "-c", "user.email=", "commit", "-m", "Run")
    yield "`run`, with nothing to do", inside("run")
    for words in (["diff", "HEAD"], ["export-images", work / "out"], ["remote", work / "remote"]):
        yield f"`{words[0]}`", inside(*words)
    for name in ("import-images", "upgrade", "sync", "repair"):
        yield f"`{name}`", inside(name)


if __name__ == "__main__":
    classes = [sorted(folder.iterdir()) for folder in sorted(Path(sys.argv[1]).glob("*/"))]
    inputs = (
        [f for own in classes[:2] for f in own[:5]],
        [f for own in classes[::7] for f in own[:10]],
    )
    columns = []
    for files in inputs:
        with tempfile.TemporaryDirectory() as scratch:
            for file in files[:LARGE]:
                (folder := Path(scratch, "images", file.parent.name)).mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copy(file, folder)
            columns.append(dict(times(Path(scratch, "images"), Path(scratch))))
    for name in columns[0]:
        print("|", name, "|", *(f"{column[name]:.2f} |" for column in columns))
    with started("ui") as (_, wait):
        print(f"`ui`, until it answers: {wait:.1f}")
    for name in ("run", "sync", "repair", "species"):
        print(f"`{name}` in the clone: {seconds(command, name):.1f}")
