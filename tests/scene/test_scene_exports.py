"""Exported scenes: free of metadata and paths, and equal to their source when read back."""

import io
import itertools
import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.hints import Hints
from deixis.engine.scene import Box, Scene, saving
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.privacy import remove_directories, remove_image_metadata
from deixis.engine.scene.rendering import with_views
from deixis.engine.scene.saving import save_scene
from tests import layouts, rooms
from tests.scene import test_clouds

SECRET = "SECRET-52N-13E"
EXPORT_SUFFIXES = (".h5", ".ply", ".glb")


def encode_with_metadata(image, image_format, **options):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[18] = SECRET  # GPSMapDatum
    options |= {"exif": exif, "icc_profile": SECRET.encode()}
    if image_format == "PNG":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_text("Author", SECRET)
    else:
        options |= {"comment": SECRET, "xmp": SECRET.encode()}
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue() + SECRET.encode()


@given(
    mode=st.sampled_from(["RGB", "L", "CMYK", "P", "I;16"]),
    options=st.fixed_dictionaries({"progressive": st.booleans(), "restart_marker_blocks": st.integers(0, 2)}),
    seed=st.integers(0, 100),
)
def test_removing_metadata_keeps_every_pixel(mode, options, seed):
    noise = np.random.default_rng(seed).integers(0, 256, (24, 40, 3), np.uint8)
    image = Image.fromarray(noise[..., 0] * np.uint16(200)) if mode == "I;16" else Image.fromarray(noise).convert(mode)
    original = encode_with_metadata(image, "PNG" if mode in ("P", "I;16") else "JPEG", **options)
    stripped = remove_image_metadata(original)
    assert SECRET.encode() not in stripped
    actual, expected = (Image.open(io.BytesIO(data)) for data in (stripped, original))
    assert (actual.tobytes(), actual.getpalette()) == (expected.tobytes(), expected.getpalette())
    assert not actual.info.keys() & {"exif", "icc_profile", "comment", "xmp"}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("Skipped: 1. /home/Jane Doe/my scans (2)/3.png is empty.", "Skipped: 1. 3.png is empty."),
        (r"Skipped: 1. C:\Users\Jane Doe\3.png is empty.", "Skipped: 1. 3.png is empty."),
        (r"\\server\Jane\3.png is empty.", "3.png is empty."),
        ("/a/b/3.png is bad (no file '/a/b/3.png').", "3.png is bad (no file '3.png')."),
        ("Passed over: images/*.jpg (3), from seq-01/frame-2.",) * 2,
    ],
)
def test_absolute_paths_become_file_names(note, expected):
    assert remove_directories(note) == expected


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_no_export_holds_image_metadata_or_directories(tmp_path, quarter_turns):
    directory = tmp_path / f"{SECRET} home" / "scan"
    layouts.scannet_exported(directory, rooms.walk(6))
    for path in (*directory.glob("color/*"), *directory.glob("depth/*")):
        path.write_bytes(encode_with_metadata(Image.open(path), "PNG" if path.suffix == ".png" else "JPEG"))
    (directory / "color/2.jpg").write_bytes(b"not an image")
    (directory / "pose/4.txt").write_text("1 2 x")
    scene = open_scene(directory)
    assert SECRET in "".join(scene.notes)
    scene = replace(scene, frames=tuple(frame.turned(quarter_turns) for frame in scene.frames))
    for suffix in EXPORT_SUFFIXES:
        save_scene(scene, path := tmp_path / f"shared{suffix}")
        assert SECRET.encode() not in path.read_bytes()
        assert tmp_path.name.encode() not in path.read_bytes()
    assert "2.jpg is not a PNG or JPEG" in "".join(open_scene(tmp_path / "shared.h5").notes)


@pytest.mark.parametrize("name", test_clouds.WRITERS)
def test_every_cloud_format_survives_every_export(tmp_path, name):
    test_clouds.WRITERS[name](tmp_path / name)
    scene = open_scene(tmp_path / name)
    for suffix in EXPORT_SUFFIXES:
        save_scene(scene, tmp_path / f"copy{suffix}")
        test_clouds.assert_holds(open_scene(tmp_path / f"copy{suffix}"))


@pytest.mark.parametrize("suffixes", [*itertools.product(EXPORT_SUFFIXES, repeat=2)], ids="".join)
def test_every_pair_of_exports_keeps_the_source_coordinates(tmp_path, suffixes):
    points = test_clouds.POINTS * 1000 + 1e6
    path = rooms.write_ply(tmp_path / "source.ply", points, test_clouds.COLORS)
    for index, suffix in enumerate(suffixes):
        save_scene(open_scene(path), path := tmp_path / f"copy{index}{suffix}")
    test_clouds.assert_holds(open_scene(path), points, tolerance=0.01)


def test_ply_export_declares_its_units(tmp_path):
    path = rooms.write_ply(tmp_path / "feet.ply", test_clouds.POINTS / 0.3048)
    save_scene(open_scene(path, hints=Hints(units="ft")), tmp_path / "copy.ply")
    assert np.ptp(open_scene(tmp_path / "copy.ply").points, axis=0).max() == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("suffix", EXPORT_SUFFIXES)
def test_boxes_with_every_field_are_exported(tmp_path, suffix):
    box = Box(np.ones(3), np.ones(3), id="é", color=(1, 0, 1), front=np.eye(3)[0], room=2, shape="round", score=0.5)
    save_scene(Scene("boxes", objects=(box, replace(box, id=1))), path := tmp_path / f"boxes{suffix}")
    assert b"round" in path.read_bytes()
    assert suffix != ".h5" or open_scene(path).objects[0].color == (1, 0, 1)


@pytest.mark.parametrize(("suffix", "writer"), [(".h5", "write_hdf5"), (".ply", "_write_ply"), (".glb", "_write_glb")])
def test_export_that_reads_back_differently_is_not_published(tmp_path, monkeypatch, suffix, writer):
    write = getattr(saving, writer)
    monkeypatch.setattr(saving, writer, lambda scene, *rest: write(replace(scene, points=scene.points + 1), *rest))
    with pytest.raises(DeixisError, match="reads back with other points"):
        save_scene(Scene("a", test_clouds.POINTS.astype(np.float32)), tmp_path / f"a{suffix}")
    assert not (tmp_path / f"a{suffix}").exists()


@pytest.fixture
def scene_file(tmp_path):
    return shutil.copy(rooms.__file__.replace("rooms.py", "scene/version-1.h5"), tmp_path / "a.h5")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_scene_file_opens_while_h5py_has_it_open(scene_file, mode):
    with h5py.File(scene_file, mode) as file:
        assert len(open_scene(scene_file).points) == len(file["points"])


@pytest.mark.parametrize("chunks", [None, True])
@pytest.mark.parametrize(("name", "row_shape"), [("poses", (4, 4)), ("points", (3,)), ("header", ())])
def test_data_set_that_was_never_written_is_refused(scene_file, name, row_shape, chunks):
    with h5py.File(scene_file, "r+") as file:
        del file[name]
        file.create_dataset(name, (50_000_000, *row_shape), "f8", chunks=chunks)
    with pytest.raises(ScanError, match=rf"{name} has shape \(50000000,"):
        open_scene(scene_file)


@pytest.mark.parametrize("name", ["scene_from_source", "poses", "points", "colors"])
def test_cache_entry_with_a_zeroed_data_set_is_rebuilt(scene_file, cache_folder, name):
    expected = open_scene(scene_file).summary()
    with h5py.File(next(cache_folder.glob("scene-*")), "r+") as file:
        file[name][:] = 0
    assert open_scene(scene_file).summary() == expected


def test_cached_views_with_a_corrupted_image_are_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.rendering._VIEWS", 1)
    scene = Scene("a", test_clouds.POINTS.astype(np.float32), test_clouds.COLORS)
    blob = with_views(scene).frames[0].color
    expected = blob.read()
    with blob.path.open("r+b") as file:
        file.seek(blob.offset + blob.size // 2)
        file.write(b"????")
    assert with_views(scene).frames[0].color.read() == expected


def test_scene_file_from_an_earlier_release_loses_its_metadata_on_conversion(scene_file, tmp_path):
    with h5py.File(scene_file, "r+") as file:
        header = json.loads(file["header"][()].tobytes()) | {"notes": [f"/home/{SECRET}/3.png is empty."]}
        image = encode_with_metadata(Image.open(io.BytesIO(file["color/0"][()].tobytes())), "JPEG")
        for name, data in (("header", json.dumps(header).encode()), ("color/0", image)):
            del file[name]
            file[name] = np.frombuffer(data, np.uint8)
    save_scene(open_scene(scene_file), tmp_path / "b.h5")
    assert SECRET.encode() not in (tmp_path / "b.h5").read_bytes()


def test_scene_keys_follow_the_content(scene_file):
    points = test_clouds.POINTS.astype(np.float32)
    opened = open_scene(scene_file)
    scenes = [
        Scene("a", points),
        Scene("a", points + 1),
        Scene("a", points, test_clouds.COLORS),
        Scene("a", objects=rooms.FURNITURE[:2]),
        Scene("a", objects=rooms.FURNITURE[2:]),
        Scene("a", frames=opened.frames[:1]),
        Scene("a", frames=opened.frames[1:]),
        opened,
        opened.moved(affine(translation=np.ones(3))),
        replace(opened, frames=opened.frames[1:]),
    ]
    assert len({scene.key for scene in scenes}) == len(scenes)
    assert Scene("a", points.copy()).key == scenes[0].key
    assert replace(opened, objects=()).key == opened.key
