import json
import os
import re
import struct
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pypcd4 import Encoding, PointCloud
from scipy.spatial import KDTree

import deixis
from deixis.engine.errors import DeixisError, ScanError
from deixis.engine.hints import Hints
from deixis.engine.scene.geometry import affine, transform
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers.clouds import meshes
from tests import layouts, rooms
from tests.conftest import shared
from tests.scene.test_file_readers import in_source

POINTS, COLORS = (part[::37] for part in rooms.cloud(spacing=0.05))
POINTS = POINTS.round(3) + np.random.default_rng(0).integers(0, 9, POINTS.shape) / 1000
NORMALS = np.tile([[0.6, -0.8, 0], [0, 0, 1]], (len(POINTS), 1))[: len(POINTS)]
INTENSITY = np.random.default_rng(0).integers(0, 256, (len(POINTS), 1))
FAR = np.array([500_000.0, 5_400_000, 0])


def assert_holds(scene, points=POINTS, colors=COLORS, tolerance=1e-4):
    distances, nearest = KDTree(points).query(in_source(scene))
    assert len(scene.points) == len(points)
    assert distances.max() < tolerance
    assert scene.colors is None if colors is None else (scene.colors == colors[nearest]).all(axis=1).mean() > 0.995


def table(*columns, header="", delimiter=" "):
    return lambda path: np.savetxt(path, np.hstack(columns), "%.10g", delimiter, header=header, comments="")


def pcd(encoding):
    def write(path):
        packed = PointCloud.encode_rgb(COLORS)
        PointCloud.from_xyzrgb_points(np.column_stack([POINTS.astype(np.float32), packed])).save(path, encoding)

    return write


def whole_number_pcd(path):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    header += f"WIDTH {len(POINTS)}\nPOINTS {len(POINTS)}\nDATA ascii"
    table(POINTS, COLORS.astype(int) @ [[65536], [256], [1]], header=header, delimiter="  ")(path)


def las(path, points=POINTS):
    data = laspy.create(point_format=2)
    data.header.scales, data.header.offsets = [1e-4] * 3, points[0].round()
    (data.x, data.y, data.z), (data.red, data.green, data.blue) = points.T, COLORS.T.astype(np.uint16) * 257
    data.write(path)


def npy(array):
    def write(path):
        with path.open("wb") as file:
            np.save(file, array)

    return write


def npz(path):
    with path.open("wb") as file:
        np.savez_compressed(file, xyz=POINTS, rgb=COLORS / 255, normals=NORMALS)


WRITERS = {
    "a.ply": lambda path: rooms.write_ply(path, POINTS, COLORS),
    "binary.pcd": pcd(Encoding.BINARY),
    "packed.pcd": pcd(Encoding.BINARY_COMPRESSED),
    "text.pcd": whole_number_pcd,
    "a.las": las,
    "a.laz": las,
    "a.npy": npy(np.hstack([POINTS, COLORS])),
    "columns.npy": npy(np.hstack([POINTS, COLORS / 255]).T),
    "a.npz": npz,
    "a.xyz": table(POINTS, COLORS),
    "normals first.xyz": table(POINTS, NORMALS, COLORS / 255),
    "intensity first.xyz": table(POINTS, INTENSITY, COLORS),
    "label last.txt": table(POINTS, COLORS, INTENSITY % 13),
    "numbered.csv": table(np.arange(len(POINTS))[:, None], POINTS, COLORS, delimiter=","),
    "a.pts": table(POINTS, INTENSITY - 2048, COLORS, header=str(len(POINTS))),
    "named.csv": table(COLORS, POINTS[:, ::-1], header="Red,Green,Blue,Z (m),Y (m),X (m)", delimiter=","),
    "a.off": table(POINTS, COLORS, header=f"COFF\n{len(POINTS)} 0 0"),
    "a.obj": lambda path: np.savetxt(path, np.hstack([POINTS, COLORS / 255]), "v" + " %.6f" * 6),
    "a.glb": lambda path: trimesh.PointCloud(POINTS, COLORS).export(path, "glb"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_points_and_colours_whatever_it_is_called(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_holds(open_scene((tmp_path / name).rename(tmp_path / f"комната 1.5 {name.upper()}")))


def test_normals_are_not_colours(tmp_path):
    table(POINTS, NORMALS)(tmp_path / "a.xyz")
    assert_holds(open_scene(tmp_path / "a.xyz"), colors=None)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Scan 1 of 2, floor 3\n\n" + text.replace("\n", "\n\n"),
        lambda text: "//X,Y,Z,R,G,B\n" + text.replace(" ", ", "),
        lambda text: "Lounge;;;;;\nx;y;z;r;g;b\n" + text.replace(" ", ";").replace(".", ",") + ";;;;;\n",
        lambda text: text.replace(" ", "\t").replace(".", ","),
        lambda text: text.replace(".", ","),
        lambda text: re.sub(r"(\S+)", r'"\1"', text).replace(".", ",").replace(" ", ","),
        lambda text: text.replace("\n", ",\n").replace(" ", ","),
        lambda text: text.replace("\n", " chair\n").rstrip(),
        lambda text: "# made by hand\n" + text.replace(" ", "   ").replace("\n", " \n "),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, resave):
    table(POINTS, COLORS)(path := tmp_path / "a.csv")
    path.write_bytes(resave(path.read_text()).encode())
    assert_holds(open_scene(path))


def test_an_empty_cell_drops_its_point_and_a_bad_line_is_named(tmp_path):
    table(POINTS, COLORS, delimiter=",")(path := tmp_path / "a.csv")
    path.write_text(clean := path.read_text() + "1,,3,9,9,9\n")
    assert_holds(scene := open_scene(path))
    assert "not numbers: 1" in scene.notes[0]
    path.write_text(clean + "\n1,2")
    with pytest.raises(ScanError, match=f"line {len(POINTS) + 3}: '1,2' is not 6 numbers"):
        open_scene(path)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ("n/a,2,3,9,9,9", "line 1: 'n/a"),
        ('"665,175.3","5,648,343.5",3,9,9,9', "thousands"),
        ("665.175,3;5.648.343,5;3;9;9;9", "thousands"),
        ("665 175,3\t5 648 343,5\t3\t9\t9\t9", "thousands"),
    ],
)
def test_a_first_row_that_is_not_plain_numbers_never_shifts_the_columns(tmp_path, first, message):
    (tmp_path / "a.csv").write_text(f"{first}\n1,2,3,9,9,9\n")
    with pytest.raises(ScanError, match=message):
        open_scene(tmp_path / "a.csv")


def quad():
    """Red above and blue below, on a square that stands in X and Z."""
    picture = Image.fromarray(
        np.repeat(np.array([[[255, 0, 0]], [[0, 0, 255]]], np.uint8), 8, axis=0).repeat(16, axis=1)
    )
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    visual = trimesh.visual.TextureVisuals(uv, trimesh.visual.material.PBRMaterial(baseColorTexture=picture))
    return picture, trimesh.Trimesh(np.insert(uv, 1, 0, axis=1), [[0, 1, 2], [0, 2, 3]], visual=visual, process=False)


@pytest.mark.parametrize("kind", ["obj", "glb", "ply"])
def test_a_mesh_is_sampled_with_its_texture(tmp_path, kind, monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.readers.clouds.surfaces._SAMPLES_ACROSS", 60)
    (picture, mesh), path = quad(), tmp_path / f"a.{kind}"
    picture.save(tmp_path / "my skin.png")
    if kind == "ply":
        header = "ply\nformat ascii 1.0\ncomment TextureFile my skin.png\nelement vertex 4\n"
        header += "".join(f"property float {axis}\n" for axis in "xyz") + "element face 1\n"
        header += "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
        path.write_text(header + "0 0 0\n1 0 0\n1 0 1\n0 0 1\n4 0 1 2 3 8 0 0 1 0 1 1 0 1\n")
    elif kind == "obj":
        (tmp_path / "a.mtl").write_text("newmtl m\nKd 0.5 0.5 0.5\nmap_Kd C:\\scans\\My Skin.png\n")
        points = "v 0 0 0\nv 1 0 0\nv 1 0 1\nv 0 0 1\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
        path.write_bytes(f"\ufeffmtllib a.mtl\nusemtl m\n{points}f 1/1 2/2 3/3 4/4\n".replace("\n", "\r\n").encode())
    else:
        mesh.export(path)
    scene = open_scene(path)
    assert len(scene.points) > 3000
    assert ((scene.colors[:, 0] == 255) == (in_source(scene)[:, 2] > 0.5)).mean() > 0.999
    (tmp_path / "my skin.png").unlink()
    assert kind == "glb" or "missing" in open_scene(path).notes[0]


@pytest.mark.parametrize(
    ("name", "uri"),
    [("my room.bin", "my%20room.bin"), ("комната.bin", "комната.bin"), ("50%25.bin", "50%25.bin")],
    ids=["encoded", "escaped", "literal"],
)
def test_a_gltf_finds_its_buffer_however_it_names_it(tmp_path, name, uri):
    points, colors = rooms.cloud(0.1)
    files = trimesh.exchange.gltf.export_gltf(trimesh.Scene(trimesh.PointCloud(points, colors)), merge_buffers=True)
    layout = json.loads(files["model.gltf"])
    (tmp_path / name).write_bytes(files[layout["buffers"][0]["uri"]])
    layout["buffers"][0]["uri"] = uri
    (tmp_path / "a.gltf").write_text(json.dumps(layout))
    assert len(points) > (tmp_path / "a.gltf").stat().st_size
    assert np.allclose(np.sort(in_source(open_scene(tmp_path / "a.gltf")), axis=0), np.sort(points, axis=0), atol=1e-4)
    assert meshes.named_by(tmp_path / "a.gltf") == [tmp_path / name]


@pytest.mark.parametrize(
    ("header", "columns"),
    [("easting,northing,elevation,height", [0, 1, 2, 3]), ("height,northing,easting,class", [2, 1, 0, 3])],
)
def test_a_height_is_z_only_where_there_is_no_elevation(tmp_path, header, columns):
    np.savetxt(tmp_path / "a.csv", np.hstack([POINTS, INTENSITY])[:, columns], "%.3f", ",", header=header, comments="")
    assert_holds(open_scene(tmp_path / "a.csv"), colors=None)


def test_hints_give_units_and_up(tmp_path):
    points, colors = rooms.cloud(0.1)
    path = rooms.write_ply(tmp_path / "a.ply", points / 0.3048, colors)
    scene = open_scene(path, hints=Hints(units="ft", up="-z"))
    assert scene.summary()["up"] == [0, 0, -1]
    assert np.allclose(np.ptp(scene.points, axis=0), np.ptp(points, axis=0), atol=0.02)
    with pytest.raises(ScanError, match="no frames"):
        open_scene(path, hints=Hints(depth_scale=5000))


@pytest.mark.parametrize(
    "source_from_room", [affine(translation=FAR), affine(np.eye(3) * 1000) @ layouts.Y_UP], ids=["far", "mm, Y up"]
)
@pytest.mark.parametrize("suffix", [".ply", ".glb"])
def test_a_room_in_any_coordinates_gives_the_same_answer_and_exports_to_the_millimetre(
    tmp_path, source_from_room, suffix
):
    (points, colors), millimetre = rooms.cloud(0.08), np.linalg.norm(source_from_room[:3, 0]) / 1000
    points = transform(source_from_room, points + np.random.default_rng(0).normal(0, 0.002, points.shape))
    rooms.write_boxes(tmp_path / "a.boxes.json", source_from_room=source_from_room)
    room = deixis.open(rooms.write_ply(tmp_path / "a.ply", points, colors))
    answer = replace(room.ask("the mug on the table"), text='the mug\nend_header\nelement "é"')
    assert np.allclose(
        answer.boxes[0].center, transform(source_from_room, rooms.FURNITURE[4].center), rtol=0, atol=millimetre
    )
    room.save(bare := tmp_path / f"bare{suffix}", [])
    assert_holds(open_scene(bare), points, colors, millimetre)
    room.save(marked := tmp_path / f"marked{suffix}", [answer])
    if suffix == ".glb":
        loaded = trimesh.load(marked)
        edges, (pose, _) = loaded.geometry["0 mug"], loaded.graph["0 mug"]
        facts, outline = edges.metadata, transform(pose, edges.vertices)
    else:
        facts = json.loads(re.search(rb"comment box 0 (.*)", marked.read_bytes())[1])
        outline = trimesh.load(marked).vertices[len(points) :]
    assert (facts["caption"], facts["label"]) == (answer.text, "mug")
    assert KDTree(outline).query(answer.boxes[0].corners)[0].max() < millimetre
    with pytest.raises(DeixisError, match="already exists"):
        room.save(marked)


def test_a_surveyed_las_file_keeps_its_millimetres(tmp_path):
    las(tmp_path / "a.las", POINTS + FAR)
    assert_holds(open_scene(tmp_path / "a.las"), POINTS + FAR, tolerance=1e-3)


def sens(path):
    layouts.write_sens(
        path,
        [shot._replace(color=shot.color[:8, :8], depth=shot.depth[:6, :8]) for shot in rooms.walk()[:2]],
        (8, 6),
        rooms.LENS.resized(8, 6),
    )


SMALL = WRITERS | {"a.sens": sens, "a.stl": lambda path: trimesh.creation.icosphere(3).export(path)}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    name=st.sampled_from(["a.sens", "a.off", "a.pts", "named.csv", "text.pcd", "packed.pcd", "a.npy", "a.las"]),
    seed=st.integers(0, 10**6),
)
def test_a_damaged_file_opens_or_is_refused_but_never_crashes(tmp_path, name, seed):
    SMALL[name](path := tmp_path / f"{seed}{name}")
    rng, data = np.random.default_rng(seed), np.fromfile(path, np.uint8)
    data[rng.integers(rng.choice([400, len(data)]), size=3)] = rng.choice([*b'0123456789 -.,;"e\n', 0, 0x7F, 0xFF], 3)
    data[: len(data) if seed % 4 else rng.integers(len(data))].tofile(path)
    try:
        facts = open_scene(path).summary()
    except ScanError as error:
        assert f"{seed}" in str(error)
    else:
        assert np.isfinite(facts["bounds"]).all()


CAPPED = """
import locale, resource, sys
from deixis.engine.errors import ScanError
from deixis.engine.scene.opening import open_scene
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for path in sys.argv[1:]:
    try:
        print(open_scene(path).summary()["bounds"])
    except ScanError as error:
        print(error)
"""


def test_claims_beyond_the_file_and_files_beyond_the_limits_are_refused_within_two_gigabytes(tmp_path):
    count, huge = str(len(POINTS)).encode(), 90_000_000
    claims = {
        name: (count, str(huge).encode())
        for name in ("a.ply", "binary.pcd", "packed.pcd", "text.pcd", "a.pts", "a.off")
    }
    claims |= dict.fromkeys(("a.las", "a.laz"), (struct.pack("<I", len(POINTS)), struct.pack("<I", huge)))
    claims["a.npy"] = b"(" + count + b", 6), }    ", f"({huge}, 6), }}".encode().ljust(len(count) + 12)
    claims["a.glb"] = b'"count":' + count + b',"max"', f'"count":{huge},""'.encode().ljust(len(count) + 14)
    claims["a.sens"] = struct.pack("<fQ", 1000, 2), struct.pack("<fQ", 1000, huge)
    for name, (true, claimed) in claims.items():
        SMALL[name](path := tmp_path / name)
        assert true in path.read_bytes(), name
        path.write_bytes(path.read_bytes().replace(true, claimed, 2 if name.endswith("pcd") else 1))
    for name in ("big.obj", "big.xyz"):
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, 20 * 2**30)
    paths = [str(tmp_path / name) for name in (*claims, "big.obj", "big.xyz")]
    lines = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True).stdout.splitlines()
    assert [line for line in lines if not re.search("header claims 90,000,000|the limit for", line)] == []
    assert len(lines) == len(paths)


def test_a_german_locale_changes_nothing(tmp_path):
    if subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], capture_output=True
    ).returncode:
        pytest.skip("the sources of the system's locales are not installed")
    paths = [tmp_path / name for name in ("text.pcd", "a.xyz", "a.obj", "a.off")]
    for path in paths:
        WRITERS[path.name](path)
    german = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    script = CAPPED.replace(
        "for path", 'locale.setlocale(locale.LC_ALL, "")\nassert locale.str(1.5) == "1,5"\nfor path'
    )
    lines = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, env=german).stdout
    assert np.allclose(
        list(map(json.loads, lines.splitlines())), [[POINTS.min(axis=0), POINTS.max(axis=0)]] * 4, atol=1e-4
    )


COLOURS = {
    "laspy/simple.laz": (121.7, 111.3, 126.5),
    "laspy/plane.laz": None,
    "open3d/point_cloud_sample1.pts": (80, 72.7, 95.7),
    "open3d/point_cloud_sample2.pts": None,
    "pyntcloud/diamond.xyz": None,
    "trimesh/BoxInterleaved.glb": (204, 0, 0),
    "trimesh/points_cloudcompare.xyz": (87.2, 66.8, 57.3),
    **{
        f"pyntcloud/diamond{end}": (170, 42.5, 42.5)
        for end in (".las", ".npz", "_color.obj", "_color.off", "_with_bool.ply")
    },
}


def test_other_programs_files_open_or_are_refused_with_the_true_reason(monkeypatch):
    monkeypatch.setattr("deixis.engine.scene.readers.clouds.surfaces._SAMPLES_ACROSS", 80)
    folder, colours = shared("data/formats"), {}
    with pytest.raises(ScanError, match="holds no points"):
        open_scene(folder / "trimesh/empty.ply")
    for path in folder.rglob("*.*"):
        if path.suffix not in (".json", ".jpg", ".mtl") and path.stem not in ("LICENSE", "empty"):
            facts = open_scene(path).summary()
            colours[path.relative_to(folder).as_posix()] = facts["mean_color"]
            if path.stem.startswith("diamond"):
                assert np.allclose(facts["bounds"], [[0] * 3, [1] * 3], atol=1e-5), path
    for name, colour in COLOURS.items():
        assert colours[name] == (colour and pytest.approx(colour, abs=1.5)), name
    assert colours["trimesh/fuze.ply"] == pytest.approx(colours["trimesh/fuze.obj"], abs=3)
    assert np.ptp(colours["trimesh/fuze.ply"]) > 50
