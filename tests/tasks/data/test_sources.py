"""A user's own images, in every container."""

import io
import os
import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import savemat

from tasks.data import preparation
from tasks.errors import InputError
from tests.tasks.data.make_data import IMAGES, LABELS, own

FEA = IMAGES.transpose(0, 2, 1).reshape(12, -1)


def write(root, folders=("a", "b", "c"), images=IMAGES, ending=".png", kind="PNG"):
    for index, image in enumerate(images):
        path = root / folders[index % len(folders)] / f"{index}{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, kind)
    return root


def npz(folder, images=IMAGES, labels=LABELS):
    np.savez(folder / "set.npz", images=images, labels=labels)
    return folder / "set.npz"


def mat(folder, fea=FEA, gnd=LABELS):
    savemat(folder / "set.mat", {"fea": fea, "gnd": gnd})
    return folder / "set.mat"


def zipped(folder):
    return folder.parent / shutil.make_archive(str(folder), "zip", folder)


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return own(write(tmp_path_factory.mktemp("reference"))).digest


def test_each_image_keeps_its_pixels_class_and_name(tmp_path):
    dataset = own(write(tmp_path))
    assert len(set(dataset.names)) == 12
    for image, label, name in zip(dataset.images, dataset.labels, dataset.names, strict=True):
        folder, number = name.removesuffix(".png").split("/")
        assert dataset.classes[label] == folder
        np.testing.assert_array_equal(image[..., 0], IMAGES[int(number)] / np.float32(255))


CONTAINERS = {
    "other names": lambda at: write(at, ("z", "10", "2"), ending=".BMP", kind="BMP"),
    "no endings": lambda at: write(at, ending="", kind="PPM"),
    "odd endings": lambda at: write(at, ending=".glasses", kind="GIF"),
    "deeper": lambda at: write(at, ("a/1", "b/1", "c", "a/2", "b/2", "c")),
    "only train": lambda at: write(at / "train").parent,
    "zip": lambda at: zipped(write(at / "set")),
    "wrapped zip": lambda at: zipped(write(at / "set" / "top" / "inner").parents[1]),
    "npz": npz,
    "reversed": lambda at: npz(at, IMAGES[::-1], LABELS[::-1]),
    "0-1": lambda at: npz(at, IMAGES / 255, LABELS + 1.0),
    "0-1, single": lambda at: npz(at, IMAGES * np.float32(1 / 255), LABELS.astype("S")),
    "0-255": lambda at: npz(at, IMAGES.astype(float), LABELS[:, None]),
    "16 bits": lambda at: npz(at, IMAGES * np.uint16(257)),
    "one channel": lambda at: npz(at, IMAGES[..., None]),
    "colour": lambda at: npz(at, np.stack([IMAGES / 255] * 3, axis=-1)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_same_pictures_are_the_same_dataset(tmp_path, digest, container):
    assert own(CONTAINERS[container](tmp_path)).digest == digest


def test_resized_colour_pictures_agree_between_files_and_arrays(tmp_path):
    colours = np.random.default_rng(1).integers(0, 256, (12, 9, 7, 4), np.uint8)
    files = own(write(tmp_path / "set", images=colours), size=(3, 5))
    assert files.shape == (5, 3)
    for array in colours, np.moveaxis(colours, 3, 1):
        assert own(npz(tmp_path, array), size=(3, 5)).digest == files.digest


@pytest.mark.parametrize("fea", [FEA, FEA / 255, sparse.csc_array(FEA / 1)])
@pytest.mark.parametrize("setting", ["size", "stored_size"])
def test_a_mat_file_is_read_by_columns(tmp_path, digest, fea, setting):
    assert own(mat(tmp_path, fea), **{setting: (4, 6)}).digest == digest


def test_flat_rows_are_square_unless_stated(tmp_path):
    squares = IMAGES[:, :4]
    expected = own(npz(tmp_path, squares)).digest
    assert own(npz(tmp_path, squares.reshape(12, 16))).digest == expected
    assert own(mat(tmp_path, squares.transpose(0, 2, 1).reshape(12, 16))).digest == expected
    with pytest.raises(
        InputError, match=r"24 numbers could be flat images or features.*stored_size"
    ):
        own(mat(tmp_path))
    assert own(mat(tmp_path), stored_size=(4, 6), size=(2, 3)).shape == (3, 2)


@pytest.mark.parametrize(
    ("gnd", "classes"),
    [
        (LABELS[:, None] - 1.0, ["-1", "0", "1"]),
        (np.array(["007", "7", "Zoë"] * 4), ["007", "7", "Zoë"]),
        (np.array(["007", "7", "Zoë"] * 4, object), ["007", "7", "Zoë"]),
    ],
)
def test_matlabs_labels(tmp_path, gnd, classes):
    assert sorted(own(mat(tmp_path, gnd=gnd), size=(4, 6)).classes) == classes


def test_what_is_no_image_is_passed_over(tmp_path, digest):
    root = write(tmp_path / "set")
    junk = [".DS_Store", "a/Thumbs.db", "a/._0.png", "__MACOSX/a/0.png", "b/desktop.ini", "c/x.pdf"]
    for name in junk:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"\0\1\2")
    for name in "README", "a/README.md", "b/NOTES", "docs/credits":
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("Photos by Zoë\r\n", encoding="utf-8")
    assert own(root).digest == own(zipped(root)).digest == digest


def test_links_are_followed_but_not_in_circles(tmp_path, digest):
    root = write(tmp_path / "set")
    (root / "a").rename(tmp_path / "elsewhere")
    (root / "a").symlink_to(tmp_path / "elsewhere")
    (root / "b" / "up").symlink_to(root)
    assert own(root).digest == digest
    (root / "b" / "lost.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"lost\.png"):
        own(root)


def test_class_names_stay_as_written(tmp_path):
    names = ["007", "7", " a b", "=1+1", "Zoë", "猫"]
    root = write(tmp_path / "set", [unicodedata.normalize("NFD", name) for name in names])
    assert sorted(own(root).classes) == sorted(own(zipped(root)).classes) == sorted(names)


@pytest.mark.parametrize("spelling", ["Zoë".encode(), "Zoë_".encode("cp437")])
def test_zip_names_without_the_utf8_flag_and_with_backslashes(tmp_path, spelling):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in write(tmp_path / "set", ("XXXX", "b")).glob("*/*"):
            archive.writestr(f"{path.parent.name}\\{path.name}", path.read_bytes())
    (tmp_path / "set.ZIP").write_bytes(packed.getvalue().replace(b"XXXX", spelling))
    assert sorted(name.rstrip("_") for name in own(tmp_path / "set.ZIP").classes) == ["Zoë", "b"]


def test_a_name_that_is_not_utf8_is_escaped(tmp_path):
    try:
        write(tmp_path, (os.fsdecode(b"Zo\xeb"), "b"))
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    assert sorted(own(tmp_path).classes) == ["Zo\\xeb", "b"]


@pytest.mark.parametrize(
    "sides", [("train", "train", "test"), ("Training", "val", "Testing"), ("train", "train", "val")]
)
def test_a_given_split_is_kept(tmp_path, sides):
    dataset = own(write(tmp_path, [f"{side}/{name}" for side in sides for name in "ab"]))
    assert sorted(dataset.classes) == ["a", "b"]
    for seed in 0, 1:
        train, test = dataset.split(seed)
        assert (len(train), len(test)) == (8, 4)
        assert all(dataset.names[index].startswith(sides[2]) for index in test)
    with pytest.raises(InputError, match="leave test_share out"):
        own(tmp_path, test_share=0.5)


def test_the_default_size_is_the_median_reduced_to_fit(tmp_path):
    shapes = [(10, 10), (300, 400), (500, 500), (310, 390), (290, 410)]
    images = [np.full(shape, k, np.uint8) for k, shape in enumerate(shapes)]
    assert own(write(tmp_path, "ab", images)).shape == (75, 100)


def test_the_default_size_is_that_of_all_files_and_not_of_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("tasks.data.decoding._FILES_FOR_SIZE", 1)
    assert own(write(tmp_path, images=[np.eye(9, dtype=np.uint8), *IMAGES[1:]])).shape == (6, 4)


def test_the_test_share(tmp_path):
    assert len(own(npz(tmp_path), test_share=0.5).split(0).test) == 6


@pytest.mark.parametrize("name", ["9.png", "9.JPG", "nine", "9.heic"])
@pytest.mark.parametrize("content", [b"", b"\0\0\0\x18ftypheic", b"P5\n4 6\n255\nabc"])
def test_a_damaged_image_is_named(tmp_path, name, content):
    root = write(tmp_path / "set")
    (root / "b" / name).write_bytes(content)
    for path in root, zipped(root):
        with pytest.raises(InputError, match=f"b/{name} is damaged"):
            own(path)


def holding(path, content):
    path.write_bytes(content)
    return path


def cut(path):
    return holding(path, path.read_bytes()[:-40])


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path


V73 = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400)
FAULTS = {
    "no such file": lambda at: at / "missing",
    "no images": lambda at: at,
    "must be a folder, or": lambda at: holding(at / "set.xlsx", b"1,2"),
    "not a zip file": lambda at: cut(zipped(write(at / "set"))),
    "0.png has no class": lambda at: write(at, (".", "a", "b")),
    "test/11.png has no class": lambda at: write(at, ("train/a", "train/b", "test")),
    "extra/a/11.png is outside": lambda at: write(at, ("train/a", "test/a", "extra/a")),
    "no training images for class 'B'": lambda at: write(
        at, ("train/a", "train/b", "test/a", "test/B")
    ),
    "0.png has no class; put each": lambda at: write(at, ("a",)),
    "'0' is alone": lambda at: npz(at, labels=LABELS * 0),
    "to split in class 'c'": lambda at: write(at, images=IMAGES[:5]),
    "to split in class '2'": lambda at: npz(at, IMAGES[[0, 1, 2, 3, 4, 2]], LABELS[:6]),
    "to split in classes '0', '1'": lambda at: npz(at, IMAGES[[0, 0, 1, 1]], [0, 1, 0, 1]),
    "holds a (12×6×4), b (12), c (12); say which is which with arrays: {images: NAME": lambda at: (
        saved(at / "set.npz", a=IMAGES, b=LABELS, c=LABELS)
    ),
    "labels holds pickled objects": lambda at: npz(at, labels=LABELS.astype(object)),
    "12 images need one label each": lambda at: npz(at, labels=np.eye(3)[LABELS]),
    "no label for set.npz[2] and 3 more": lambda at: npz(at, labels=[0, 1, np.nan] * 4),
    "NaN or infinite": lambda at: npz(at, np.where(IMAGES > 99, np.nan, 0)),
    "there are no images in it": lambda at: npz(at, np.zeros((12, 0))),
    "real numbers": lambda at: npz(at, IMAGES.astype(str)),
    "count by height by width": lambda at: npz(at, IMAGES[:, 0, 0]),
    "or is not an .npz file": lambda at: cut(npz(at)),
    "or is not a .mat file": lambda at: cut(mat(at, FEA[:, :16])),
    "write it with save -v7": lambda at: holding(at / "set.mat", b"# Created by Octave\n" * 20),
    "it is damaged": lambda at: holding(at / "set.mat", V73),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_gets_one_line_with_the_path_and_the_cause(tmp_path, message):
    path = FAULTS[message](tmp_path)
    with pytest.raises(InputError) as raised:
        own(path)
    [line] = str(raised.value).splitlines()
    assert line.startswith(f"dataset {path}: ")
    assert message in line


@pytest.mark.parametrize(
    ("shape", "size", "message"),
    [
        ((100_001, 4, 4), None, "limit of 100,000 images"),
        ((40_001, 100, 100), None, "limit of 400,000,000 pixels"),
        ((10, 4, 4), (257, 256), "at most 65,536 pixels"),
        ((10, 4, 4), (1, 9), "at least 2 by 2"),
        ((5_000, 1000, 1000), None, "limit of 4 GB"),
        ((30_000, 100, 100), None, "damaged"),
    ],
)
def test_limits_are_judged_by_an_arrays_header(tmp_path, shape, size, message):
    with zipfile.ZipFile(tmp_path / "set.npz", "w") as archive:
        for name, its_shape in ("images", shape), ("labels", shape[:1]):
            with archive.open(f"{name}.npy", "w") as file:
                header = {"descr": "|u1", "fortran_order": False, "shape": its_shape}
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=message):
        own(tmp_path / "set.npz", size=size)


@pytest.mark.parametrize(("limit", "value"), [("MAX_IMAGES", 11), ("MAX_TOTAL_PIXELS", 287)])
def test_a_folder_past_a_limit_is_refused_before_decoding(tmp_path, monkeypatch, limit, value):
    for path in write(tmp_path, ending=".pgm", kind="PPM").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-10])
    monkeypatch.setattr(preparation, limit, value)
    with pytest.raises(InputError, match=f"limit of {value}"):
        own(tmp_path)
