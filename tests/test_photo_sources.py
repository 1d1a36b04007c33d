"""Photos and official artwork: from a loopback server, a local Git repository or a mirror."""

import io
import subprocess
import zipfile
from http.server import BaseHTTPRequestHandler

import pytest
from kagglesdk import kaggle_env
from support.project import REPOSITORY, environment
from support.servers import answering

from whosthat.config.data import Origin, Source
from whosthat.data.sources import FORM_TABLE, files_of
from whosthat.data.species import species_names
from whosthat.errors import WhosthatError

NAMES = species_names(REPOSITORY / "data/species.csv")
ARTWORK = "sprites/pokemon/other/official-artwork"
PHOTOS = ["Alolan Sandslash/a.asp", "Farfetchd/b.jpg", "MrMime/c.png", "Sandslash/d.svg"]
FOUND = [(28, "alola"), (83, "default"), (122, "default"), (28, "default")]
KAGGLE = Source(location="owner/set/versions/1")


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


@pytest.fixture(autouse=True)
def no_mirror(monkeypatch):
    monkeypatch.delenv("WHOSTHAT_MIRROR", raising=False)


def test_photos_come_through_kagglehub_with_their_species(tmp_path, monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name in PHOTOS:
            members.writestr(f"PokemonData/{name}", name)

    class Kaggle(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if b'"set"' in request else 404)
            self.send_header("Content-Type", "application/zip")
            self.end_headers()
            self.wfile.write(archive.getvalue())

    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path))
    with answering(Kaggle) as address:
        monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, address)
        assert [(f.species, f.form) for f in files_of("kaggle-photos", KAGGLE, NAMES)] == FOUND
        with pytest.raises(WhosthatError, match="could not download owner/gone"):
            list(files_of("kaggle-photos", Source(location="owner/gone/versions/1"), NAMES))


def test_artwork_comes_from_the_pinned_commit(tmp_path):
    def git(*arguments):
        return subprocess.check_output(
            ["git", *arguments], cwd=tmp_path, env=environment(), text=True
        )

    git("init", "--quiet")
    git("config", "uploadpack.allowFilter", "true")
    write(tmp_path, [f"{ARTWORK}/{number}.png" for number in (1, 2, 3, 10001, 10002)])
    write(tmp_path, [f"sprites/pokemon/{name}.png" for name in ("2", "other/home/1")])
    write(tmp_path, [FORM_TABLE])
    (tmp_path / FORM_TABLE).write_text("id,identifier,species_id\n1,a,1\n10001,b,2\n10002,c,3\n")
    git("add", ".")
    git("commit", "--message", "First")
    pinned = Source(
        location=tmp_path.as_uri(), digest=git("rev-parse", "HEAD").strip(), last_species=2
    )
    (tmp_path / ARTWORK / "1.png").write_text("redrawn")
    git("commit", "--all", "--message", "Second")
    files = [(f.species, f.content.decode()) for f in files_of("official-artwork", pinned, NAMES)]
    assert files == [(number, f"{ARTWORK}/{number}.png") for number in (1, 2)]
    assert [file.species for file in files_of("home", pinned, NAMES)] == [1]
    assert [file.species for file in files_of("game-sprites", pinned, NAMES)] == [2]
    forms = {"forms": Origin(location=pinned.location, digest=pinned.digest)}
    files = files_of("official-artwork", pinned.model_copy(update=forms), NAMES)
    assert [(f.species, f.form) for f in files] == [(1, "default"), (2, "default"), (2, "b")]
    with pytest.raises(WhosthatError, match="could not download"):
        list(files_of("official-artwork", pinned.model_copy(update={"digest": "0" * 40}), NAMES))


def test_a_mirror_stands_in_for_both_and_a_wrong_one_is_named(tmp_path, monkeypatch):
    write(tmp_path / "copy", [f"{ARTWORK}/1.png", *(f"photos/PokemonData/{n}" for n in PHOTOS)])
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.setenv("WHOSTHAT_MIRROR", "copy")
    assert [(f.species, f.form) for f in files_of("kaggle-photos", KAGGLE, NAMES)] == FOUND
    artwork = Source(location="nowhere", last_species=1)
    assert [file.path for file in files_of("official-artwork", artwork, NAMES)] == ["1.png"]
    monkeypatch.setenv("WHOSTHAT_MIRROR", "typo")
    with pytest.raises(WhosthatError, match="no folder"):
        list(files_of("kaggle-photos", KAGGLE, NAMES))
