"""A file that would crash, hang or swamp a decoder costs only itself."""

import base64
import os
import time
import zlib
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.photos import photo
from support.sprites import encode, svg

from whosthat.errors import WhosthatError, reporting_failures
from whosthat.imaging import decode, frames
from whosthat.imaging.decode import UnreadableImage, read_still
from whosthat.imaging.isolation import isolated
from whosthat.imaging.preprocess import picture_of
from whosthat.storage import write_csv

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="64" height="64">{}</svg>'
SQUARE = '<rect id="0" width="9" height="9"/>'
USES = "".join(f'<g id="{n + 1}">' + f'<use href="#{n}"/>' * 9 + "</g>" for n in range(12))
LARGE = base64.b64encode(encode(Image.new("1", (9000, 9000)), "PNG")).decode()
PNG = encode(photo(0).resize((24, 24)).quantize(), "PNG", transparency=0, dpi=(72, 72))


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("<g>" * 500 + SQUARE + "</g>" * 500, "100 deep"),
        ('<g id="a"><use href="#a"/></g>', "100 deep"),
        (SQUARE + USES, "200,000 elements"),
        (f'<image href="data:image/png;base64,{LARGE}"/>', "50 megapixels"),
    ],
    ids=["nested", "cyclic", "uses", "embedded"],
)
def test_a_drawing_past_a_limit_is_refused_by_its_name(body, limit):
    with pytest.raises(UnreadableImage, match=limit):
        picture_of(SVG.format(body).encode())


def test_a_crash_or_a_runaway_costs_one_call():
    with pytest.raises(UnreadableImage, match="crashed"):
        isolated(os.abort, seconds=9)
    with pytest.raises(UnreadableImage, match="more than 1 second"):
        isolated(sum, range(10**12), seconds=1)
    assert isolated(time.sleep, 0, seconds=1) is None and picture_of(svg(1))


def test_a_lack_of_memory_is_the_files_own_fault(monkeypatch):
    monkeypatch.setattr(frames, "_reduced", lambda *_: bytearray(2**60))
    with pytest.raises(UnreadableImage, match="too much memory"):
        picture_of(PNG)


@pytest.mark.parametrize("mode", ["RGBA", "P", "1"])
def test_strips_give_the_frame_of_the_whole(monkeypatch, mode):
    content = encode(photo(0).resize((157, 203)).convert(mode), "PNG")
    whole = read_still(content, 20)
    monkeypatch.setattr(frames, "STRIP_PIXELS", 2000)
    assert read_still(content, 20) == whole


def test_of_a_long_animation_only_the_start_is_decoded(monkeypatch):
    first, *others = (photo(seed).resize((20, 20)) for seed in range(9))
    cut = encode(first, "GIF", save_all=True, append_images=others)[:-40]
    with pytest.raises(UnreadableImage, match="truncated"):
        picture_of(cut)
    monkeypatch.setattr(decode, "CHECKED_FRAMES", 5)
    assert picture_of(cut).size == (20, 20)


def test_a_png_file_of_endless_chunks_is_refused():
    chunk = bytes(4) + b"teXt" + zlib.crc32(b"teXt").to_bytes(4)
    with pytest.raises(UnreadableImage, match="10,000 chunks"):
        picture_of(PNG[:33] + chunk * 20_000 + PNG[33:])


PIECES = [
    b"<g>",
    b"</g>",
    b'"',
    b"1e38",
    b"-0",
    b"&",
    b"\0",
    b"\xff" * 4,
    b' href="data:,"',
    b"<!--",
]
EDITS = st.tuples(
    st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES) | st.binary(max_size=4)
)


@pytest.mark.parametrize("content", [PNG, svg(1)], ids=["png", "svg"])
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)))
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_gives_a_picture_or_a_reason(content, edits):
    for place, length, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + length :]
    with suppress(UnreadableImage):
        assert picture_of(content).mode == "RGB"


def test_control_characters_reach_neither_a_spreadsheet_nor_a_terminal(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"file": ["a\r=1+1", "b\n@x", " =1"]}))
    assert (tmp_path / "t.csv").read_bytes() == b"file\na\\r=1+1\nb\\n@x\n' =1\n"
    with pytest.raises(SystemExit) as stop, reporting_failures():
        raise WhosthatError("in:\n  crème\x1b[2J")
    assert stop.value.code == "Error: in:\n  crème\\x1b[2J"
