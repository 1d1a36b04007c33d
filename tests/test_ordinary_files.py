"""Files as cameras, editors and browsers save them give the picture that a clean one does."""

import base64
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from forms import saved
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps, PngImagePlugin
from support.photos import photo, subject
from support.sprites import encode, gif

from whosthat.imaging.decode import Still, UnreadableImage, read_frames, read_still
from whosthat.imaging.preprocess import picture_of, square_pixels, to_input

pillow_heif.register_heif_opener()
CLEAN = photo(0).crop((0, 20, 160, 140)).filter(ImageFilter.GaussianBlur(1))
GREY = ImageOps.autocontrast(CLEAN.convert("L"))  # as a deep image is, on reading
SVG = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:l="http://www.w3.org/1999/xlink" {}>{}</svg>'


def difference(content, expected):
    found = picture_of(content)
    assert found.size == expected.size
    return np.abs(np.asarray(found).astype(int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
def test_every_format_gives_the_same_picture(kind):
    assert difference(encode(CLEAN, kind, quality=95), CLEAN) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
def test_a_picture_is_turned_upright_once(kind, orientation, turn):
    exif = Image.Exif()
    exif[274] = orientation
    content = encode(CLEAN.rotate(turn, expand=True), kind, quality=95, exif=exif.tobytes())
    assert difference(content, CLEAN) < 2
    assert read_frames(content, [0])[0].size == CLEAN.size


@pytest.mark.parametrize(
    ("stored", "kind", "expected"),
    [
        (CLEAN.convert("CMYK"), "JPEG", CLEAN),
        (CLEAN.convert("CMYK"), "TIFF", CLEAN),
        (CLEAN.quantize(), "PNG", CLEAN),
        (GREY.convert("1"), "PNG", GREY.convert("1")),
        (GREY.convert("1"), "TIFF", GREY.convert("1")),
        (GREY.convert("LA"), "PNG", GREY),
        (Image.fromarray(np.asarray(GREY).astype("<u2") * 257), "PNG", GREY),
        (Image.fromarray(np.asarray(GREY).astype("<u2") * 257), "TIFF", GREY),
        (Image.fromarray((np.asarray(GREY).astype("<u2") * 257).astype(">u2")), "TIFF", GREY),
        (Image.fromarray(np.asarray(GREY) / np.float32(255)), "TIFF", GREY),
        (subject(0), "PNG", photo(0)),
        (subject(0), "GIF", photo(0)),
        (subject(0).quantize(), "PNG", photo(0)),
    ],
)
def test_every_mode_gives_the_same_picture(stored, kind, expected):
    assert difference(encode(stored, kind), expected) < 2


def test_a_white_drawing_on_transparency_does_not_vanish():
    drawing = Image.new("RGBA", (160, 160), "white")
    drawing.putalpha(subject(0).getchannel("A"))
    assert difference(encode(drawing, "PNG"), drawing.getchannel("A")) == 0


def test_a_transparent_shade_of_16_bit_grey_turns_white():
    grey = np.array([[0, 9, 255]], "<u2")
    found = picture_of(encode(Image.fromarray(grey), "PNG", transparency=0))
    assert np.asarray(found)[0, :, 0].tolist() == [255, 9, 255]


@pytest.mark.parametrize(
    "content",
    [
        b'<?xml version="1.0" encoding="ANSI"?><a/>',
        b"<a/>",
        b"<html><p>404",
        encode(Image.new("RGBA", (9, 9)), "PNG"),
    ],
)
def test_a_file_that_shows_nothing_is_refused(content):
    with pytest.raises(UnreadableImage):
        picture_of(content)


def test_a_bad_checksum_is_forgiven_on_an_ancillary_chunk_alone():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", "an editor")
    png = encode(CLEAN, "PNG", icc_profile=profile, pnginfo=text)

    def spoilt(content, chunk):
        start = content.index(chunk)
        end = start + 4 + int.from_bytes(content[start - 4 : start])
        return content[:end] + b"\0\0\0\0" + content[end + 4 :]

    forgivable = spoilt(spoilt(png, b"iCCP"), b"tEXt")
    assert difference(forgivable, CLEAN) == 0
    for broken in (forgivable[:-500], spoilt(png, b"IHDR")):
        with pytest.raises(UnreadableImage, match="truncated"):
            picture_of(broken)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused_with_the_reason(kind, share):
    content = encode(CLEAN, kind)
    with pytest.raises(UnreadableImage, match="truncated"):
        picture_of(content[: int(len(content) * share)])


def test_an_animation_that_is_cut_after_its_first_frame_is_refused():
    with pytest.raises(UnreadableImage, match="truncated"):
        picture_of(gif(1, 1)[:-40])


@pytest.mark.parametrize("size", ['width="20mm" height="10mm"', 'viewBox="0 0 2 1"'])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_an_svg_is_drawn(size, encoding):
    head = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?><!-- é -->'
    drawing = head + SVG.format(size, '<rect width="100%" height="100%" fill="red"/>')
    assert difference(drawing.encode(encoding), Image.new("RGB", (256, 128), "red")) < 2


@pytest.mark.parametrize("attribute", ["href", "l:href"])
def test_an_svg_shows_what_it_holds_and_nothing_from_outside(tmp_path, attribute):
    def shows_red(link):
        body = '<rect width="9" height="9" fill="blue"/>'
        body += f'<image width="9" height="9" {attribute}="{link}"/>'
        return picture_of(SVG.format('viewBox="0 0 9 9"', body).encode()).getpixel((99, 99))[0] > 0

    red = encode(Image.new("RGB", (9, 9), "red"), "PNG")
    (tmp_path / "red.png").write_bytes(red)
    nested = SVG.format('viewBox="0 0 9 9"', f'<image href="{tmp_path}/red.png"/>').encode()
    assert shows_red(f"data:image/png;base64,{base64.b64encode(red).decode()}")
    assert not shows_red(tmp_path / "red.png")
    assert not shows_red(f"data:image/svg+xml;base64,{base64.b64encode(nested).decode()}")


@pytest.mark.parametrize("side", [17_400, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = encode(CLEAN, "PNG")
    with pytest.raises(UnreadableImage, match="more than 300 megapixels"):
        picture_of(png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:])


def test_a_phone_picture_of_200_megapixels_is_read():
    picture = picture_of(encode(Image.new("L", (16_320, 12_240), 90), "JPEG"))
    assert (picture.size, picture.getpixel((9, 9))) == ((256, 192), (90, 90, 90))


def test_trimming_takes_flat_margins_off_and_leaves_a_full_frame():
    wide = Image.new("RGB", (400, 200), "white")
    wide.paste(photo(0), (10, 30))
    assert np.array_equal(square_pixels(wide, 32, True), square_pixels(photo(0), 32, True))
    full = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))
    assert np.array_equal(square_pixels(full, 32, True), square_pixels(full, 32, False))
    assert to_input(np.array([[[[255, 0, 255]]]], np.uint8)).tolist() == [[[[1]], [[-1]], [[1]]]]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "BMP"])
def test_a_second_size_of_a_decoded_file_is_that_of_a_first_reading(kind):
    picture = photo(1).resize((300, 200))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    content = saved(picture, kind, exif=exif.tobytes())
    (still := Still(content)).at(200)
    assert still.at(40) == read_still(content, 40)
