"""Builds the species table from Pokémon Showdown's data, as packaged in `@pkmn/dex`."""

import json
import subprocess
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from whosthat.data.downloads import package_files

PACKAGE = "@pkmn/dex@0.10.11"
INTEGRITY = (
    "sha512-htR2Etf3WCiu4k4ukmyYD94do97sTm9LfmxJ8tg2uuPG"
    "JsZ98ZZGlJFUZNltfXU0pO61ItiU6obRXTw05qipDQ=="
)
SCRIPT = """
const {Dex} = require("./index.js");
const species = Dex.species.all().filter(s => s.num > 0 && !s.forme && !s.isCosmeticForme);
console.log(JSON.stringify(species.map(s => ({
  number: s.num, name: s.name, types: s.types, generation: s.gen,
  evolves_from: s.prevo ? Dex.species.get(s.prevo).num : null,
}))));
"""
# Showdown spells these in ASCII; the games do not.
GAME_SPELLINGS = {"Nidoran-F": "Nidoran♀", "Nidoran-M": "Nidoran♂"}


def _read_dex() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in package_files(PACKAGE, INTEGRITY):
            if name.endswith(".js"):
                (Path(folder) / PurePosixPath(name).name).write_bytes(content)
        return json.loads(subprocess.check_output(["node", "-e", SCRIPT], cwd=folder))


def species_table() -> pd.DataFrame:
    """`family` is the number of the first stage in the species' line of evolution."""
    species = {entry["number"]: entry for entry in _read_dex()}

    def family(number: int) -> int:
        earlier = species[number]["evolves_from"]
        return number if earlier is None else family(earlier)

    table = pd.DataFrame(species.values()).sort_values("number")
    return table.drop(columns="evolves_from").assign(
        name=table["name"].replace(GAME_SPELLINGS).str.normalize("NFC"),
        types=table["types"].map("/".join),
        family=table["number"].map(family),
    )
