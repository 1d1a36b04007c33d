"""Instruments' files keep their contrast, and in a project their brightness too."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support.photos import photo
from support.project import Project
from support.sprites import encode

from whosthat.config.params import load_params
from whosthat.data.dataset import Dataset
from whosthat.imaging.decode import UnreadableImage, origin_of, read_still
from whosthat.imaging.preprocess import model_pixels, picture_of
from whosthat.pipeline.project import start_project
from whosthat.stages import run_stage, write_fingerprints

RGB = np.asarray(photo(0)) / 255
GREY = RGB.mean(axis=2)
HOLED, HOT = GREY.copy(), GREY * 1000
HOLED[0, :9], HOT[0, 0] = np.nan, 65535


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def by_opencv(suffix, values):
    return cv2.imencode(suffix, values[..., ::-1])[1].tobytes()


FILES = {
    "10 bits": (encode(Image.fromarray((GREY * 1023).astype("u2")), "PNG"), GREY),
    "12 bits": (tiff((GREY * 4095).astype("u2")), GREY),
    "LZW": (
        encode(Image.fromarray((GREY * 4095).astype("u2")), "TIFF", compression="tiff_lzw"),
        GREY,
    ),
    "thermal": (tiff((29000 + GREY * 400).astype(">u2")), GREY),
    "signed": (tiff((GREY * 3000 - 1000).astype("i2")), GREY),
    "counts": (tiff((GREY * 3000).astype("f4")), GREY),
    "doubles": (tiff(GREY * 1e-6), GREY),
    "holes": (tiff(HOLED.astype("f4")), GREY),
    "hot pixel": (tiff(HOT.astype("u2")), GREY),
    "float RGB": (tiff(RGB.astype("f4"), photometric="rgb"), RGB),
    "planes": (
        tiff((RGB * 4095).astype("u2").transpose(2, 0, 1), photometric="rgb", planarconfig=2),
        RGB,
    ),
    "12-bit RGB PNG": (by_opencv(".png", (RGB * 4095).astype("u2")), RGB),
    "12-bit RGB LZW": (by_opencv(".tiff", (RGB * 4095).astype("u2")), RGB),
}


@pytest.mark.parametrize("name", FILES)
def test_every_depth_gives_the_same_picture(name):
    content, expected = FILES[name]
    assert np.abs(np.asarray(picture_of(content)) - 255 * np.atleast_3d(expected)).mean() < 2


def test_pages_and_bands_that_are_left_out_are_named():
    bands = (255 * np.dstack([RGB] * 3)).round().astype("u1")
    picture = picture_of(tiff(bands, photometric="minisblack", planarconfig=1))
    assert picture.tobytes() == photo(0).tobytes() and "3 of its 9 bands" in origin_of(picture).note
    pages = encode(photo(0), "TIFF", save_all=True, append_images=[photo(1)])
    assert origin_of(picture_of(pages)).note == "only the first of its 2 pages is read"
    assert origin_of(picture_of(encode(photo(0), "TIFF"))).note is None
    with pytest.raises(UnreadableImage, match="complex64"):
        picture_of(tiff(GREY.astype("c8")))


def test_a_project_keeps_brightness_on_the_scale_of_its_training_images(tmp_path):
    levels = {"train/cold": 29000, "train/warm": 29600, "test/cold": 29000, "test/warm": 40000}
    for place, (folder, level) in enumerate(levels.items()):
        (tmp_path / "in" / folder).mkdir(parents=True)
        for seed in range(5):
            grey = np.asarray(photo([place, seed]).convert("L"), "u2")
            (tmp_path / f"in/{folder}/{seed}.tif").write_bytes(tiff(level + grey))
    start_project(tmp_path / "p", tmp_path / "in")
    workspace = Project(tmp_path / "p").workspace
    write_fingerprints(workspace, params := load_params(workspace.params))
    for stage in ("originals", "pictures", "duplicates", "split"):
        run_stage(workspace, params, f"colour-{stage}")
    dataset = Dataset(workspace.colour(False), 32)
    assert dataset.colour["scales"] == {"uint16": [29000, 29855]}
    pixels = dataset.pixels(dataset.images.index)
    assert pixels[dataset.targets == 0].max() < 90 < pixels[dataset.targets == 1].min()
    frame = read_still((tmp_path / "in" / dataset.images["id"][0]).read_bytes(), 256)
    assert np.array_equal(model_pixels(frame, dataset.colour | {"size": 32}), pixels[0])
