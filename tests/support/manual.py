"""The commands that the docs show, and a shell that types them."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from support.project import REPOSITORY, Project
from support.servers import free_port, serving

PAGES = [REPOSITORY / "README.md", REPOSITORY / "pipelines/README.md"]
PAGES += sorted(REPOSITORY.glob("docs/*.md"))
# They install, download a study's data, or need another machine. Other tests have their own.
ELSEWHERE = re.compile(
    r"^(make|source|pip|docker|uv|export|git (clone|push))\b|s3://|whosthat run vlm"
)
SERVERS = {"whosthat serve": ":8000", "whosthat ui": ":5000", "mlflow models serve": ":5000"}


def commands_of(page):
    """A line of a shell block, or the whole of a Python one."""
    for kind, block in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text()):
        if kind == "python":
            yield f"python -c {shlex.quote(block)}"
        else:
            lines = block.replace("\\\n", "").splitlines()
            yield from (re.sub(r" +#.*", "", line) for line in lines)


def follow(page, shell, home):
    """Runs the page from top to bottom, with servers on free ports. Returns what was printed."""
    printed, ports, variables = [], {}, {"HOME": str(home)} | shell.env
    with ExitStack() as servers:
        for command in commands_of(REPOSITORY / page):
            shell.env = variables
            if ELSEWHERE.search(command):
                continue
            if server := next((name for name in SERVERS if name in command), None):
                ports[SERVERS[server]] = f":{(port := free_port())}"
                started = "sh", "-c", f"{command} --port {port}"
                servers.enter_context(serving(shell, port, *started, probe="/health"))
                continue
            for shown, free in ports.items():
                command = command.replace(shown, free).replace("curl -F", "curl --fail -F")
            *output, folder = shell.run("bash", "-c", f"{command} && echo && pwd").splitlines()
            printed += output
            shell = Project(Path(folder))
    return "\n".join(printed)
