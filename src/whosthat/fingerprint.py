"""Fingerprints of code: what a module and all that it imports would do, and nothing else.

Comments, docstrings and layout are left out, so editing them reruns no stage and empties no cache.
"""

import ast
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from sys import stdlib_module_names
from typing import Any

PACKAGE = Path(__file__).parent
# Its own imports are not followed: it has every section, and a stage imports those that it reads.
PARAMS = "whosthat.config.params"
NO_DATA = (".py", "~", ".orig", "Thumbs.db")
# Libraries with another name on PyPI, or that load others for work that reaches our outputs.
DISTRIBUTIONS = {
    "PIL": ["pillow"],
    "cc3d": ["connected-components-3d"],
    "cv2": ["opencv-python-headless"],
    "google": ["protobuf"],
    "onnx": ["onnx", "onnxscript", "onnx-ir"],
    "pandas": ["pandas", "pyarrow"],
    "pydantic": ["pydantic", "pydantic-core"],
    "ruamel": ["ruamel-yaml"],
    "skimage": ["scikit-image"],
    "sklearn": ["scikit-learn"],
    "transformers": ["transformers", "tokenizers", "torchvision"],
}


def _short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_inert(node: Any) -> bool:
    """A docstring, or imports that only a type checker reads."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", None) == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _tokens(node: Any, imports: set[str]) -> Iterator[str]:
    """The syntax tree, spelt alike by every Python; `ast.dump` is not. Collects the imports."""
    if isinstance(node, list):
        for child in (child for child in node if not _is_inert(child)):
            yield from _tokens(child, imports)
    elif isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        yield ascii(getattr(node, "value", node))
    else:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports.update(prefix + alias.name for alias in node.names)
        if isinstance(node, ast.JoinedStr):  # some versions pad an f-string with empty parts
            node.values = [part for part in node.values if getattr(part, "value", None) != ""]
        yield f"({type(node).__name__}"
        for name, value in sorted(ast.iter_fields(node)):
            if value is not None and (inner := list(_tokens(value, imports))):
                yield from (f"{name}=", *inner)
        yield ")"


def _file_of(module: str) -> Path:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _data_files(source: Path) -> list[Path]:
    """Templates and tables belong to the module of their name, and else to all beside them."""
    return [
        file
        for file in source.parent.glob("[!.#]*")
        if file.is_file()
        and not file.name.endswith(NO_DATA)
        and (file.stem == source.stem or not file.with_suffix(".py").exists())
    ]


@dataclass(frozen=True)
class _Module:
    digests: dict[str, str]  # by file
    imports: set[str]


@cache
def _parsed(module: str) -> _Module:
    source, imports = _file_of(module), set[str]()
    code = " ".join(_tokens(ast.parse(source.read_bytes()), imports))
    contents = {file: file.read_bytes().replace(b"\r\n", b"\n") for file in _data_files(source)}
    if code != "(Module )":  # a package's docstring alone is no code
        contents[source] = code.encode()
    digests = {
        file.relative_to(PACKAGE).as_posix(): _short_digest(content)
        for file, content in contents.items()
    }
    return _Module(digests, imports)


def import_closure(*modules: str) -> tuple[dict[str, str], set[str]]:
    """The digest of each of our files that the modules use, and the distributions that they use."""
    seen, waiting = set[str](), set(modules)
    files, distributions = dict[str, str](), set[str]()
    while waiting:
        seen.add(name := waiting.pop())
        if (top := name.partition(".")[0]) != "whosthat":
            if top not in stdlib_module_names:
                distributions.update(DISTRIBUTIONS.get(top, [top.replace("_", "-")]))
            continue
        if name != top:
            waiting.add(name.rpartition(".")[0])
        # On a disk that ignores case, the class `Shards` must not pass for a module.
        if name.islower() and _file_of(name).is_file():
            files |= _parsed(name).digests
            imports = _parsed(name).imports
            waiting |= {i for i in imports if name != PARAMS or not i.startswith(top)}
        waiting -= seen
    return files, distributions


def _pin(distribution: str, constraints: str) -> str:
    """Its lines in a constraints file, or else the installed release, whatever its build."""
    name = distribution.replace("-", "[-_.]")
    if lines := re.findall(rf"(?im)^{name}\s*([=<>~!@][^#\n]*)", constraints):
        return " | ".join(distribution + line.strip() for line in lines)
    try:
        return f"{distribution}=={metadata.version(distribution).partition('+')[0]}"
    except metadata.PackageNotFoundError:
        return f"{distribution} is not installed"


def fingerprint(*modules: str, constraints: str = "", itemised: bool = False) -> str:
    """A line for each pin, and one for our code or, if `itemised`, for each of its files."""
    files, distributions = import_closure(*modules)
    code = [f"{name} {digest}" for name, digest in sorted(files.items())]
    if not itemised:
        code = [f"whosthat {_short_digest(' '.join(code).encode())}"]
    return "\n".join([*code, *(_pin(name, constraints) for name in sorted(distributions)), ""])
