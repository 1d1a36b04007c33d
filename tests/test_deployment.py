"""A model of a user's own classes, as others call it: from Python, MLflow and HTTP."""

import base64
import io
import json
import urllib.request

import numpy as np
import pandas as pd
import pytest
from forms import saved
from PIL import Image
from support.finished import CLASSES
from support.photos import photo
from support.servers import free_port, get, serving

from whosthat.data.dataset import Dataset
from whosthat.identify import Identifier
from whosthat.imaging.decode import UnreadableImage

RED, BLUE = (photo(99, hue) for hue in ("red", "blue"))


@pytest.fixture
def files(tmp_path):
    for name, content in {"red.png": saved(RED), "bad.png": b"x", "blue.png": saved(BLUE)}.items():
        (tmp_path / name).write_bytes(content)
    return [tmp_path / f"{name}.png" for name in ("red", "bad", "blue")]


def test_pil_images_and_arrays_get_the_answer_of_their_file(own):
    identifier, pixels = Identifier(own / "models/colour.onnx"), np.asarray(RED)
    expected = identifier.identify(saved(RED))
    for image in (
        RED,
        Image.open(io.BytesIO(saved(RED))),
        pixels,
        pixels / 255,
        pixels.astype(int),
    ):
        assert identifier.identify(image) == expected
    assert identifier.identify(RED, top=0).guesses == []
    for array in (pixels.transpose(2, 0, 1), pixels / 127.5 - 1, pixels * 1.0, pixels[:0]):
        with pytest.raises(UnreadableImage, match="an array must"):
            identifier.identify(array)
    with pytest.raises(UnreadableImage, match="truncated"):
        identifier.identify(Image.open(io.BytesIO(saved(RED)[:900])))


def test_the_small_file_is_small_and_answers_as_the_full_one_does(own):
    full, small = (own / f"models/colour{suffix}.onnx" for suffix in ("", "-small"))
    assert small.stat().st_size < full.stat().st_size / 3
    answers = Identifier(small).identify_all([photo(99, hue) for hue in CLASSES])
    assert [answer.guesses[0].label for answer in answers] == list(CLASSES.values())
    assert "Small:  models/colour-small.onnx" in (own.root.parent / "run.log").read_text()


def test_a_thing_unlike_any_class_is_rejected_however_it_ranks_them(own):
    identifier, rng = Identifier(own / "models/colour.onnx"), np.random.default_rng(0)
    known = [identifier.identify(photo(seed, hue)) for seed in range(90, 94) for hue in CLASSES]
    assert np.mean([answer.margin > 0 for answer in known]) > 0.9
    for side in (4, 12, 160):
        patches = Image.fromarray((rng.random((side, side, 3)) * [255, 60, 60]).astype(np.uint8))
        answer = identifier.identify(patches.resize((160, 160)))
        assert answer.reason == "the picture resembles no class closely"


def test_the_table_has_a_row_for_each_file_and_its_cells_stay_text(own, files):
    table = pd.read_csv(io.StringIO(own.fail("whosthat", "identify", *files, "--csv")))
    assert table["path"].tolist() == list(map(str, files))
    assert table["label"].fillna("").tolist() == ["'=1+1", "", CLASSES["blue"]]
    assert table["error"].notna().tolist() == [False, True, False]
    assert table["probability"][0] > table["probability_2"][0]


def test_the_registered_model_takes_paths_bytes_and_tables_and_is_served(own, files):
    import mlflow.pyfunc

    version = own.released("project-colour")
    model, names = mlflow.pyfunc.load_model(version.source), [CLASSES["red"], CLASSES["blue"]]
    good, expected = files[::2], Identifier(own / "models/colour.onnx").identify(files[0])
    frame = pd.DataFrame({"image": list(map(str, good)), "id": [1, 2]})
    for given in (good, [*map(str, good)], [p.read_bytes() for p in good], frame, frame["image"]):
        assert model.predict(given)["label"].tolist() == names
    for given in (str(files[0]), files[0].read_bytes()):
        (row,) = model.predict(given).itertuples()
        assert (row.probability, row.sure) == (expected.guesses[0].probability, expected.sure)
    assert list(model.predict(files)) == model.metadata.get_output_schema().input_names()
    (used,) = own.mlflow().get_run(version.run_id).inputs.dataset_inputs
    assert Dataset(own.workspace.colour(False)).digest.startswith(used.dataset.digest)

    command = "mlflow", "models", "serve", "-m", version.source, "--env-manager", "local"
    with serving(own, port := free_port(), *command, "--port", str(port), probe="/ping") as (
        address,
        _,
    ):
        encoded = [base64.b64encode(path.read_bytes()).decode() for path in files]
        records = [{"image": text} for text in encoded]
        for body in ({"inputs": encoded}, {"dataframe_records": records}):
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(
                f"{address}/invocations", json.dumps(body).encode(), headers
            )
            red, bad, blue = json.loads(get(request))["predictions"]
            assert [red["label"], blue["label"]] == names and "not an image" in bad["error"]


def test_the_server_is_the_projects_own_and_describes_itself(own, files):
    with serving(own, port := free_port(), "whosthat", "serve", "--port", str(port)) as (
        address,
        _,
    ):
        assert json.loads(get(f"{address}/health"))["status"] == "ok"
        assert b"<title>project</title>" in get(f"{address}/")
        assert json.loads(get(f"{address}/api/features"))["quiz"] is False
        form = [part for path in files for part in ("-F", f"image=@{path}")]
        curl = "curl", "-s", "--noproxy", "*", *form
        red, bad, _ = json.loads(own.run(*curl, f"{address}/api/identify"))
        assert (red["path"], red["guesses"][0]["label"]) == ("red.png", CLASSES["red"])
        assert set(bad) == {"path", "error"}
        described = json.loads(get(f"{address}/openapi.json"))["components"]["schemas"]["Answer"]
        assert set(red) == set(described["properties"]) - {"box", "note"}  # only where they apply
        del red["seen"]
        assert json.loads(own.run(*curl, f"{address}/api/identify?seen=0"))[0] == red
