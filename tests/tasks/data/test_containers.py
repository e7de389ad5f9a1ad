"""Data as it is published: archives, IDX files, and arrays under many names."""

import gzip
import io
import shutil
import struct
import tarfile

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from tasks import manifest
from tasks.data import listing
from tasks.errors import InputError
from tests.tasks.data.make_data import (
    DIVIDED,
    IMAGES,
    LABELS,
    WHOLE,
    from_arrays,
    lay_out,
    own,
    rows,
)

BY_COLUMNS = IMAGES.transpose(0, 2, 1).reshape(12, -1)
TRAIN, TEST = (IMAGES[:9], LABELS[:9]), (IMAGES[9:], LABELS[9:])


@pytest.fixture
def folder(tmp_path):
    return lay_out(tmp_path / "set", lambda k, label: f"{label}/{k}.png")


def packed(folder, kind):
    return folder.parent / shutil.make_archive(str(folder), kind, folder.parent, folder.name)


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar"])
def test_a_tar_archive_is_read_and_a_cut_off_one_is_not(folder, kind):
    path = packed(folder, kind)
    assert own(path).digest == WHOLE
    whole = path.read_bytes()
    for kept in 0, 20, 512 * 6 if kind == "tar" else len(whole) - 4:
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match="cut off or is not a tar file"):
            own(path)


def test_a_tar_archives_links_are_read_within_it(folder):
    (folder / "0/0.png").rename(folder / ".kept.png")
    (folder / "0/0.png").symlink_to("../.kept.png")
    assert own(packed(folder, "gztar")).digest == WHOLE
    (folder / "0/out.png").symlink_to(folder / "1/1.png")
    with pytest.raises(InputError, match=r"out\.png"):
        own(packed(folder, "gztar"))


def test_an_archive_that_unpacks_past_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr("tasks.data.listing.MAX_UNPACKED_BYTES", tarfile.RECORDSIZE)
    with pytest.raises(InputError, match="unpack it yourself"):
        own(packed(folder, "gztar"))


@pytest.mark.parametrize("out", [".", "runs/mine", "1/deeper"])
def test_our_own_output_is_never_data(folder, out):
    manifest.claim(folder / out, ["figures/rates.png", "0/rates.png"])
    store = ["mlflow.db", "mlflow.db-wal", "mlflow.db.backup-1", "mlartifacts/1/basis.png"]
    for name in [f"{out}/figures/rates.png", f"{out}/0/rates.png", *store]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 6)).save(folder / name, "PNG")
    assert own(folder).digest == own(packed(folder, "zip")).digest == WHOLE


def test_a_figure_that_is_written_during_the_listing_is_not_data(folder, monkeypatch):
    manifest.claim(folder, ["results.csv"])
    walk = listing._walk

    def walk_while_a_launch_writes(path, *others):
        if path == folder / "2":
            manifest.claim(folder, ["2/late.png"])
            Image.new("L", (4, 6)).save(folder / "2/late.png")
        return walk(path, *others)

    monkeypatch.setattr(listing, "_walk", walk_while_a_launch_writes)
    with listing.list_files(folder) as files:
        assert (folder / "2/late.png").exists()
        assert sum(map(listing.may_be_image, files)) == 12


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["X", "y"], WHOLE),
        (["arr_0", "arr_1"], WHOLE),
        (["x_train", "y_train", "x_test", "y_test"], DIVIDED),
        (["train_images", "train_labels", "test_images", "test_labels"], DIVIDED),
        (["trainX", "trainY", "validX", "validY"], DIVIDED),
        (["images", "labels", "test_images", "test_labels"], DIVIDED),
    ],
)
def test_arrays_are_known_by_their_names(tmp_path, names, expected):
    arrays = (IMAGES, LABELS[:, None]) if len(names) == 2 else (*TRAIN, *TEST)
    np.savez(tmp_path / "set.npz", **dict(zip(names, arrays, strict=True)))
    assert own(tmp_path / "set.npz").digest == expected


def test_a_given_validation_array_is_what_a_search_holds_out(tmp_path):
    parts = {"train": slice(6), "val": slice(6, 9), "test": slice(9, 12)}
    arrays = {f"{side}_images": IMAGES[part] for side, part in parts.items()}
    arrays |= {f"{side}_labels": LABELS[part] for side, part in parts.items()}
    np.savez(tmp_path / "set.npz", **arrays)
    dataset = own(tmp_path / "set.npz")
    train, test = dataset.split(0)
    sides = [rows(dataset, side) for side in (*dataset.hold_out(train, 0.9, 0), test)]
    assert sides == [[0, 1, 2, 3, 4, 5], [6, 7, 8], [9, 10, 11]]


@pytest.mark.parametrize(
    "names",
    [["a", "b", "c", "d"], ["X", "y", "data", "target"], ["x_train", "y_train", "x_test", "z"]],
)
def test_arrays_that_are_unclear_can_be_named(tmp_path, names):
    np.savez(tmp_path / "set.npz", **dict(zip(names, (*TRAIN, *TEST), strict=True)))
    with pytest.raises(InputError, match=rf"holds {names[0]} \(9×6×4\).*arrays: .images: NAME"):
        own(tmp_path / "set.npz")
    named = tuple(zip(["images", "labels", "test_images", "test_labels"], names, strict=True))
    assert own(tmp_path / "set.npz", array_names=named).digest == DIVIDED
    with pytest.raises(InputError, match="there is no array 'q'"):
        own(tmp_path / "set.npz", array_names=(("images", "q"), ("labels", names[1])))


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + bytes(
        np.uint8(array)
    )


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{}-{}-idx{}-ubyte.gz", gzip.compress),
        ("{}-{}-idx{}-ubyte.gz", bytes),
        ("{}-{}.idx{}-ubyte", bytes),
        ("emnist-digits-{}-{}-idx{}-ubyte", bytes),
    ],
)
def test_idx_files_are_read_and_a_short_one_is_named(tmp_path, name, pack):
    (root := tmp_path / "mnist").mkdir()
    for side, (images, labels) in {"train": TRAIN, "t10k": TEST}.items():
        (root / name.format(side, "images", 3)).write_bytes(pack(idx(images)))
        (root / name.format(side, "labels", 1)).write_bytes(pack(idx(labels)))
    assert own(root).digest == own(packed(root, "zip")).digest == DIVIDED
    (root / name.format("t10k", "images", 3)).write_bytes(pack(idx(TEST[0])[:-1]))
    with pytest.raises(InputError, match=r"t10k-images.* is damaged"):
        own(root)


def save_v73(path, variables):
    """Write what MATLAB's `save -v7.3` does: HDF5 after a header, with every axis reversed."""
    kinds = {"u": "uint8", "i": "int64", "f": "double"}
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, values, kind):
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name, values in variables.items():
            if values.dtype == object:
                cells = [
                    put(f"#refs#/{name}{k}", np.uint16([*map(ord, cell)]), "char")
                    if isinstance(cell, str)
                    else put(f"#refs#/{name}{k}", cell, "uint8")
                    for k, cell in enumerate(values)
                ]
                put(name, np.array(cells, h5py.ref_dtype), "cell")
            else:
                put(name, values, kinds[values.dtype.kind])
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


MATLAB = {
    "rows": {"X": BY_COLUMNS, "Y": LABELS[:, None]},
    "columns": {"X": BY_COLUMNS.T / 255, "Y": LABELS + 1.0},
    "cells": {"fea": BY_COLUMNS, "gnd": np.array(["a", "bob", "Zoë"] * 4, object)},
    "cells of images": {"images": np.fromiter(IMAGES, object), "labels": LABELS},
    "pages": {"faces": np.moveaxis(IMAGES, 0, 2), "label": LABELS},
    "colour pages": {"X": np.stack([np.moveaxis(IMAGES, 0, 2)] * 3, axis=2), "y": LABELS},
}


@pytest.mark.parametrize("layout", MATLAB)
@pytest.mark.parametrize("save", [savemat, save_v73])
def test_matlabs_layouts_in_both_formats(tmp_path, save, layout):
    save(tmp_path / "set.mat", MATLAB[layout])
    assert own(tmp_path / "set.mat", size=(4, 6)).digest == WHOLE


def test_a_matlab_object_beside_the_arrays_does_no_harm(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(variables):
        savemat(stream := io.BytesIO(), variables)
        return stream.getvalue()

    # A string, table or categorical is of class 17, and has three names in place of a shape.
    names = b"".join(element(1, name) for name in (b"note", b"MCOS", b"string"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + matrix({"m": 1})[128:])
    whole = matrix(MATLAB["rows"])
    (tmp_path / "set.mat").write_bytes(whole[:128] + opaque + whole[128:] + opaque)
    assert own(tmp_path / "set.mat", size=(4, 6)).digest == WHOLE
    (tmp_path / "set.mat").write_bytes(matrix({"X": BY_COLUMNS}) + opaque)
    with pytest.raises(InputError, match=r"an object, which is not read.*cellstr"):
        own(tmp_path / "set.mat")


def test_arrays_in_memory_are_left_as_they_are_and_may_be_a_list():
    images = np.float32(IMAGES / 255)
    assert (
        from_arrays(images, LABELS).digest
        == from_arrays(list(IMAGES), [*"abc"] * 4).digest
        == WHOLE
    )
    np.testing.assert_array_equal(images, np.float32(IMAGES / 255))
    assert from_arrays([*IMAGES[:11], np.ones((9, 9))], LABELS).shape == (6, 4)
    with pytest.raises(InputError, match=r"no label for images\[1\]"):
        from_arrays(IMAGES, ["a", None, "b"] * 4)


def test_the_order_in_which_images_were_given_is_known(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=TRAIN[0], y_train=TRAIN[1], x_test=TEST[0], y_test=TEST[1])
    files = lay_out(tmp_path / "files", lambda k, label: f"{k:02}-{label}.png")
    for dataset in from_arrays(IMAGES, LABELS), own(tmp_path / "a.npz"), own(files, label=r"-(.)"):
        np.testing.assert_allclose(dataset.images[..., 0] * 255, IMAGES[dataset.given_order], 1e-6)
