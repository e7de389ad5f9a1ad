import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from tasks.data.decoding import decode, decode_dataset, measure
from tasks.data.listing import ImageFile
from tasks.data.scale import EIGHT_BITS, of_new_image
from tasks.errors import InputError

GREY = np.random.default_rng(0).integers(0, 256, (12, 8), np.uint8)
SIZE = (8, 12)


def encode(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def file(data, name="picture"):
    return ImageFile(name, lambda: io.BytesIO(data), len(data))


def decode_all(files, size, channels=1):
    """Read files as a model of them would."""
    scale = decode_dataset(files, np.ones(len(files), bool), size)[0].scale
    shape = size[1], size[0], channels
    images = decode(files, shape, lambda extent: of_new_image(extent, scale, True)).images
    return images[..., 0] if channels == 1 else images


def read(data, size=SIZE):
    return decode_all([file(data)], size)[0]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")],
        *[("TIFF", mode) for mode in ("L", "RGB", "CMYK", "I", "F")],
        *[(kind, mode) for kind in ("PPM", "BMP", "GIF", "WEBP") for mode in ("L", "RGB")],
    ],
)
def test_every_lossless_form_gives_the_same_pixels(kind, mode):
    data = encode(Image.fromarray(GREY).convert(mode), kind, lossless=True)
    np.testing.assert_array_equal(read(data), GREY / np.float32(255))


@pytest.mark.parametrize(
    ("kind", "order"), [("PNG", "<"), ("PPM", "<"), ("TIFF", "<"), ("TIFF", ">")]
)
@pytest.mark.parametrize(("gain", "white"), [(1, 255), (16, 4095), (257, 65535)])
def test_16_bits_are_scaled_and_not_clipped(kind, order, gain, white):
    values = (GREY.astype(int) * gain).astype(f"{order}u2")
    data = encode(Image.fromarray(values), kind)
    np.testing.assert_allclose(read(data), values / white, atol=1e-5)


@pytest.mark.parametrize("white", [15, 4095])
def test_a_pgm_is_scaled_by_its_own_maximum(white):
    data = f"P2\n# comment\n2 2\n{white}\n0 {white} {white // 3} 0\n".encode()
    np.testing.assert_allclose(read(data, (2, 2)), [[0, 1], [1 / 3, 0]], atol=1e-4)


def test_colour_is_weighted_by_brightness():
    colours = np.random.default_rng(1).integers(0, 256, (12, 8, 3), np.uint8)
    grey = read(encode(Image.fromarray(colours), "PNG"))
    np.testing.assert_allclose(grey * 255, colours @ [0.299, 0.587, 0.114], atol=0.51)


def test_what_is_transparent_is_white():
    ink = Image.fromarray(np.dstack([np.zeros_like(GREY), 255 - GREY]))
    np.testing.assert_allclose(read(encode(ink, "PNG")) * 255, GREY, atol=1e-3)
    keyed = encode(Image.new("P", SIZE, 0), "GIF", transparency=0)
    assert read(keyed).min() == 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation_is_undone(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.rot90(GREY, turns))
    data = encode(stored, kind, exif=exif, quality=100, lossless=True)
    assert measure([file(data)]) == [SIZE]
    np.testing.assert_allclose(read(data) * 255, GREY, atol=3)


def jpeg_with_tags(image, *tags):
    """Each tag is its number, its type, its count and four bytes of value."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in sorted(tags))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    data = encode(image, "JPEG", quality=100)
    return data[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + data[2:]


@pytest.mark.parametrize("tag", [0x010F, 0x011A, 0x0132, 0x0213, 0x8769, 0x8825])
@pytest.mark.parametrize(("kind", "count"), [(1, 1), (2, 2), (2, 4), (3, 2), (7, 1), (11, 1)])
def test_a_mistyped_exif_tag_does_no_harm(tag, kind, count):
    turned, inches = (0x0112, 3, 1, b"\6"), (0x0128, 3, 1, b"\2")
    odd = (tag, kind, count, b"7\0" if count < 4 else b"abc")
    data = jpeg_with_tags(Image.fromarray(np.rot90(GREY)), turned, inches, odd)
    assert measure([file(data)]) == [SIZE]
    np.testing.assert_allclose(read(data) * 255, GREY, atol=3)


def test_unreadable_exif_turns_nothing():
    data = encode(Image.fromarray(GREY), "PNG", exif=b"Exif\0\0not tags at all")
    np.testing.assert_array_equal(read(data), GREY / np.float32(255))


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


WHOLE = np.arange(96).reshape(12, 8) * 255 // 95
COLOUR = np.dstack([WHOLE] * 3)
DEEP_TIFFS = {
    "8 bits, white is zero": (np.uint8(255 - WHOLE), {"photometric": "miniswhite"}),
    "16 bits, white is zero": (np.uint16(257 * (255 - WHOLE)), {"photometric": "miniswhite"}),
    "12 bits, white is zero": (np.uint16(16 * (255 - WHOLE)), {"photometric": "miniswhite"}),
    "floats, white is zero": (np.float32(1 - WHOLE / 255), {"photometric": "miniswhite"}),
    "signed bytes": (np.int8(WHOLE - 128), {}),
    "signed 16 bits": (np.int16(WHOLE * 10 - 1000), {}),
    "unsigned 32 bits": (np.uint32(WHOLE * 0x01010101), {}),
    "doubles": (WHOLE / 255, {}),
    "12-bit colour": (np.uint16(np.rint(COLOUR * 4095 / 255)), {"photometric": "rgb"}),
    "signed 32 bits": (np.int32(WHOLE * 257), {}),
    "planes": (np.uint16([WHOLE * 257] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    "colour floats": (np.float32(COLOUR / 255), {"photometric": "rgb"}),
}


@pytest.mark.parametrize("form", DEEP_TIFFS)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_a_deep_tiff_gives_the_picture(form, order, compression):
    values, options = DEEP_TIFFS[form]
    data = tiff(values, byteorder=order, compression=compression, **options)
    assert measure([file(data)]) == [SIZE]
    np.testing.assert_allclose(read(data), WHOLE / 255, atol=1e-4)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["f8", ">f4", "u2", "u1"])
def test_a_tiff_of_any_depth_is_turned_as_pillow_turns_a_png(orientation, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    png = encode(Image.fromarray(np.uint8(WHOLE)), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(png)))
    for data in png, tiff(WHOLE.astype(kind), extratags=[(274, "H", 1, orientation)]):
        assert measure([file(data)]) == [upright.size]
        np.testing.assert_allclose(read(data, upright.size) * 255, upright, atol=1e-3)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    "extras", [["unspecified"], ["unassalpha"], ["assocalpha"], ["unspecified", "unassalpha"]]
)
def test_a_further_band_of_a_tiff_is_what_the_file_says(dtype, white, colours, planar, extras):
    picture, alpha = WHOLE / 255, np.where(WHOLE % 2, 0.4, 1)
    stored = picture * alpha if extras == ["assocalpha"] else picture
    further = [0 * alpha + 0.04 if extra == "unspecified" else alpha for extra in extras]
    bands = np.stack([stored] * colours + further, axis=0 if planar == "separate" else 2) * white
    data = tiff(
        (bands if white == 1 else np.rint(bands)).astype(dtype),
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig=planar,
        extrasamples=extras,
    )
    on_white = picture if extras == ["unspecified"] else picture * alpha + 1 - alpha
    np.testing.assert_allclose(read(data), on_white, atol=1.5 / 255)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("layout", ["before", "after", "around"])
def test_a_tiffs_thumbnail_is_not_its_picture(dtype, layout):
    picture = WHOLE.astype(dtype)
    pages = [(picture[::4, ::4], {"subfiletype": 1, "subifds": int(layout == "around") or None})]
    pages.insert(layout != "after", (picture, {}))
    with tifffile.TiffWriter(stream := io.BytesIO()) as writer:
        for values, options in pages:
            writer.write(values, **options)
    assert measure([file(stream.getvalue())]) == [SIZE]
    np.testing.assert_allclose(read(stream.getvalue()), WHOLE / 255, atol=1e-5)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP", "bands"])
def test_a_file_of_several_pictures_needs_a_page_unless_it_is_an_animation(kind):
    first, *rest = pictures = [Image.fromarray(np.roll(GREY, shift)) for shift in (1, 0, 2)]
    if kind == "bands":
        data = tiff(np.dstack(pictures), photometric="minisblack", planarconfig="contig")
    else:
        data = encode(first, kind, save_all=True, append_images=rest, lossless=True)
    is_animation = kind not in ("TIFF", "bands")
    if is_animation:
        np.testing.assert_allclose(decode_all([file(data)], SIZE)[0] * 255, first, 1e-5)
    for page in [4] if is_animation else [None, 4]:
        with pytest.raises(InputError, match=r"picture holds 3 pictures; .* page: NUMBER"):
            decode_all([replace(file(data), page=page)], SIZE)
    np.testing.assert_allclose(decode_all([replace(file(data), page=2)], SIZE)[0] * 255, GREY, 1e-5)


@pytest.mark.parametrize("kind", ["HEIC", "AVIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1)])
def test_what_phones_save_is_read_upright_under_any_name(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.uint8(np.rot90(COLOUR, turns)))
    if kind == "HEIC":  # These files hold `stored` and `exif`, as pi-heif has no encoder.
        data = (Path(__file__).parent / f"heic/ramp-{orientation}.heic").read_bytes()
    else:
        data = encode(stored, kind, exif=exif, quality=100)
    assert measure([file(data, "IMG_1.jpg")]) == [SIZE]
    np.testing.assert_allclose(read(data) * 255, WHOLE, atol=2)


@pytest.mark.parametrize("form", ["P6", "P3", "PNG", "TIFF"])
def test_16_bit_colour_keeps_its_depth(form):
    values = np.random.default_rng(2).integers(0, 4096, (12, 8, 3), np.uint16)
    data = {
        "P6": b"P6\n# 3 4\n8 12\n65535\n" + values.astype(">u2").tobytes(),
        "P3": b"P3 8 12 65535\n" + " ".join(map(str, values.ravel())).encode(),
        "PNG": imagecodecs.png_encode(values),
        "TIFF": tiff(values, photometric="rgb", compression="lzw"),
    }[form]
    np.testing.assert_allclose(decode_all([file(data)], SIZE, 3)[0], values / 4095, atol=1e-5)


def test_a_png_of_12_bit_colour_keeps_its_low_bytes():
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    rows = b"".join(b"\0" + row.tobytes() for row in np.rint(COLOUR * 4095 / 255).astype(">u2"))
    header = b"IHDR" + struct.pack(">IIBBBBB", *SIZE, 16, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )
    np.testing.assert_allclose(read(data), WHOLE / 255, atol=1e-4)


def test_large_photos_keep_their_order_and_match_a_full_decoding():
    photos = [
        Image.fromarray(np.roll(GREY, k)).resize((1300, 1700), Image.Resampling.BILINEAR)
        for k in range(3)
    ]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = [photo.convert("RGB").rotate(90, expand=True) for photo in photos]
    files = [file(encode(photo, "JPEG", exif=exif)) for photo in sideways]
    expected = [photo.resize((30, 40), Image.Resampling.BILINEAR) for photo in photos]
    np.testing.assert_allclose(decode_all(files, (30, 40)) * 255, expected, atol=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_cut_off_file_is_named(kind, kept):
    data = encode(Image.fromarray(np.tile(GREY, (5, 5))), kind)
    files = [file(data), file(data[: int(kept * len(data))], "a/b.x")]
    images, faults, _ = decode(files, (12, 8, 1), lambda extent: EIGHT_BITS)
    assert images[0].any()
    assert list(faults) == [1]
    assert str(faults[1]).startswith("a/b.x is damaged")


def test_a_png_with_a_wrong_checksum_is_damaged():
    data = bytearray(encode(Image.fromarray(GREY), "PNG"))
    data[-14] ^= 1
    with pytest.raises(InputError, match="is damaged"):
        read(data)


def test_several_faults_are_named_at_once():
    with pytest.raises(InputError, match=r"^0 is damaged.*; 4 is damaged.*; and 2 more"):
        measure([file(b"", str(k)) for k in range(7)])


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(side, recwarn):
    data = encode(Image.fromarray(GREY), "PNG")
    chunk = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]
    for attempt in lambda: measure([file(data)]), lambda: read(data):
        with pytest.raises(InputError, match="limit of 120 megapixels"):
            attempt()
    assert not recwarn
