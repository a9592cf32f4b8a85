"""Clouds and meshes whose columns, units, placeholders or orientation could be misread."""

import json
import struct

import laspy
import numpy as np
import pytest
import trimesh
from laspy.vlrs.vlrlist import VLRList
from scipy.spatial.transform import Rotation

from deixis.engine.errors import ScanError
from deixis.engine.scene import Scene
from deixis.engine.scene.levelling import level
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.readers.clouds.ply import elements_of
from tests import rooms
from tests.scene.test_clouds import COLORS, FAR, POINTS, assert_holds, quad, table
from tests.scene.test_file_readers import in_source

ROOM_SIZE = np.ptp(POINTS, axis=0)
FOOT = 0.3048


def measure_size(scene):
    return np.ptp(scene.points, axis=0)


@pytest.mark.parametrize(
    ("name", "weights"), [("a.pts", (0.5, 0.5, 0)), ("a.xyz", (0.299, 0.587, 0.114)), ("a.txt", (1 / 3,) * 3)]
)
def test_intensity_that_follows_the_colour_is_not_red(tmp_path, name, weights):
    table(POINTS, np.rint(COLORS @ weights)[:, None], COLORS)(tmp_path / name)
    assert_holds(scene := open_scene(tmp_path / name))
    assert name == "a.pts" or "5 to 7 were taken for red" in scene.notes[0]


def test_splats_have_colour_and_lose_their_faint_floaters(tmp_path):
    floaters = np.random.default_rng(0).uniform(-15, 15, (40, 3))
    coefficients = (np.vstack([COLORS, np.zeros((40, 3))]) / 255 - 0.5) / 0.28209479
    rows = np.column_stack([np.vstack([POINTS, floaters]), coefficients, [3] * len(POINTS) + [-4] * 40])
    properties = "".join(f"property float {name}\n" for name in "x y z f_dc_0 f_dc_1 f_dc_2 opacity".split())
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n{properties}end_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + rows.astype("<f4").tobytes())
    assert_holds(scene := open_scene(tmp_path / "a.ply"))
    assert scene.notes[0].endswith("below 0.2: 40.")


@pytest.mark.parametrize(
    ("offset", "placeholder", "count"), [(300, 0, 200), (300, 0, 1), (0, 0, 200), (0, -9999, 20), (FAR, 0, 3000)]
)
def test_missing_returns_are_dropped_and_counted(tmp_path, offset, placeholder, count):
    points = np.vstack([POINTS + offset, np.full((count, 3), placeholder)])
    scene = open_scene(rooms.write_ply(tmp_path / "a.ply", points, np.vstack([COLORS, np.zeros((count, 3))])))
    assert_holds(scene, POINTS + offset)
    assert np.allclose(measure_size(scene), ROOM_SIZE, atol=0.01)
    assert scene.notes == (
        f"Points dropped as missing returns, written as {', '.join([str(placeholder)] * 3)}: {count:,}.",
    )


def test_a_corner_at_the_origin_is_kept(tmp_path):
    points = np.vstack([POINTS - POINTS.min(axis=0), np.zeros((3, 3))])
    assert len(open_scene(rooms.write_ply(tmp_path / "a.ply", points)).points) == len(points)


@pytest.mark.parametrize(("header", "order"), [("", [0, 1, 2]), ("", [1, 0, 2]), ("lat lon alt", [1, 0, 2])])
def test_degrees_are_projected_to_metres(tmp_path, header, order):
    metres_per_degree = (55_800, 111_412, 1)  # At 60° north.
    degrees = POINTS / metres_per_degree + (120, 60, 30)
    np.savetxt(tmp_path / "a.xyz", degrees[:, order], header=header, comments="")
    scene = open_scene(tmp_path / "a.xyz")
    assert_holds(scene, POINTS - POINTS.min(axis=0) * (1, 1, 0) + (0, 0, 30), None, 0.002)
    assert "longitude" in scene.notes[0]


def make_geo_keys(*keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys)]
    return laspy.VLR("LASF_Projection", 34735, record_data=np.array(rows, "<u2").tobytes())


def make_wkt(text):
    return laspy.VLR("LASF_Projection", 2112, record_data=text.encode() + b"\0")


PROJECTED = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.01745]],UNIT["US survey foot",0.3048006096]]'


@pytest.mark.parametrize(
    ("record", "is_extended", "unit_sizes"),
    [
        (make_geo_keys((3076, 9002)), False, FOOT),
        (make_geo_keys((3076, 9001), (4099, 9003)), False, (1, 1, FOOT)),
        (make_wkt(PROJECTED), False, FOOT),
        (make_wkt(f'COMPD_CS["c",{PROJECTED},VERT_CS["d",UNIT["metre",1]]]'), True, (FOOT, FOOT, 1)),
    ],
)
def test_las_units_are_used(tmp_path, record, is_extended, unit_sizes):
    data = laspy.create(point_format=6, file_version="1.4")
    data.header.scales = [1e-3] * 3
    data.x, data.y, data.z = (POINTS / unit_sizes + 1000).T
    data.evlrs = VLRList([record] * is_extended)
    data.vlrs.extend([record] * (not is_extended))
    data.write(tmp_path / "a.las")
    assert np.allclose(measure_size(open_scene(tmp_path / "a.las")), ROOM_SIZE, atol=0.002)


@pytest.mark.parametrize("header", ["X (ft),Y (ft),Z (ft)", "x_ft,y_ft,z_ft", "# Units: feet", "x [US ft],y,z"])
def test_units_in_a_table_header_are_used(tmp_path, header):
    table(POINTS / FOOT, header=header, delimiter=",")(tmp_path / "a.csv")
    scene = open_scene(tmp_path / "a.csv")
    assert np.allclose(measure_size(scene), ROOM_SIZE, atol=0.002)
    assert_holds(scene, POINTS / FOOT, None)


def write_polygon_ply(path, polygons, byte_order="<", trailer=b""):
    header = f"ply\nformat binary_{'little' if byte_order == '<' else 'big'}_endian 1.0\nelement vertex 5\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + f"element face {len(polygons)}\n"
    header += "property list uchar int vertex_indices\nproperty uchar flags\nend_header\n"
    vertices = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0]], f"{byte_order}f4")
    faces = [struct.pack(f"{byte_order}B{len(polygon)}iB", len(polygon), *polygon, 7) for polygon in polygons]
    path.write_bytes(b"".join([header.encode(), vertices.tobytes(), *faces, trailer]))
    return path


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("trailer", [b"", b"\n", b"\r\n"])
@pytest.mark.parametrize("step", [1, -1])
def test_binary_ply_may_mix_triangles_and_quads(tmp_path, monkeypatch, byte_order, trailer, step):
    monkeypatch.setattr("deixis.engine.scene.readers.clouds.surfaces._SAMPLES_ACROSS", 60)
    polygons = [(1, 4, 2), (0, 1, 2, 3)][::step]
    path = write_polygon_ply(tmp_path / "a.ply", polygons, byte_order, trailer)
    assert [*elements_of(path)[1]["vertex_indices"]] == polygons
    assert np.mean(in_source(open_scene(path))[:, 0] < 1) == pytest.approx(2 / 3, abs=0.02)


def test_binary_ply_with_too_few_or_too_many_bytes_is_refused(tmp_path):
    path = write_polygon_ply(tmp_path / "a.ply", [(1, 4, 2), (0, 1, 2, 3)], trailer=b"more")
    with pytest.raises(ScanError, match="4 bytes more than its header claims"):
        open_scene(path)
    path.write_bytes(path.read_bytes()[:-7])
    with pytest.raises(ScanError, match="ends before the 2 rows of face"):
        open_scene(path)


@pytest.mark.parametrize(
    ("options", "stored_uvs", "is_normalized"),
    [
        ({"scale": [65535 / 4095] * 2}, np.array([[0, 4095], [4095, 4095], [4095, 0], [0, 0]], "<u2"), True),
        ({"scale": [1 / 4095] * 2}, np.array([[0, 4095], [4095, 4095], [4095, 0], [0, 0]], "<u2"), False),
        ({"offset": [0, 0.5], "texCoord": 1}, np.array([[0, 0.5], [1, 0.5], [1, -0.5], [0, -0.5]], "<f4"), False),
        ({"rotation": np.pi / 2}, np.array([[-1, 0], [-1, 1], [0, 1], [0, 0]], "<f4"), False),
    ],
)
@pytest.mark.parametrize("suffix", [".glb", ".gltf"])
def test_texture_transform_is_applied(tmp_path, monkeypatch, options, stored_uvs, is_normalized, suffix):
    monkeypatch.setattr("deixis.engine.scene.readers.clouds.surfaces._SAMPLES_ACROSS", 60)
    files = trimesh.exchange.gltf.export_gltf(trimesh.Scene(quad()[1]), merge_buffers=True)
    document = json.loads(files["model.gltf"])
    buffer = files[document["buffers"][0].pop("uri")]
    document["bufferViews"].append({"buffer": 0, "byteOffset": len(buffer), "byteLength": stored_uvs.nbytes})
    accessor = {"componentType": 5126 if stored_uvs.dtype.kind == "f" else 5123, "normalized": is_normalized}
    document["accessors"].append(
        accessor | {"bufferView": len(document["bufferViews"]) - 1, "count": 4, "type": "VEC2"}
    )
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    attributes[f"TEXCOORD_{options.get('texCoord', 0)}"] = len(document["accessors"]) - 1
    document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]["extensions"] = {
        "KHR_texture_transform": options
    }
    buffer += stored_uvs.tobytes()
    document["buffers"][0] = {"byteLength": len(buffer)} | ({"uri": "a.bin"} if suffix == ".gltf" else {})
    (tmp_path / "a.bin").write_bytes(buffer)
    data = json.dumps(document).encode()
    if suffix == ".glb":
        data += b" " * (-len(data) % 4)
        chunks = struct.pack("<I4s", len(data), b"JSON") + data + struct.pack("<I4s", len(buffer), b"BIN") + buffer
        data = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
    (tmp_path / f"a{suffix}").write_bytes(data)
    scene = open_scene(tmp_path / f"a{suffix}")
    assert ((scene.colors[:, 0] == 255) == (in_source(scene)[:, 2] > 0.5)).mean() > 0.995


def make_building(storey_count, spacing=0.06, furniture=rooms.FURNITURE[:3]):
    storey = np.concatenate([box.surface(spacing) for box in (rooms.WALLS, *furniture)]) * (0.7, 1, 1)
    return np.concatenate([storey + np.array([0, 0, 2.75 * index]) for index in range(storey_count)])


@pytest.mark.parametrize("angle", [0, -90, 90, 180], ids=["z", "y", "-y", "-z"])
@pytest.mark.parametrize(("storey_count", "spacing"), [(1, 0.06), (1, 0.15), (4, 0.07)])
def test_closed_rooms_and_narrow_buildings_stand_upright(storey_count, spacing, angle):
    rotation = Rotation.from_euler("x", angle, degrees=True).as_matrix()
    scene = level(Scene("a", (make_building(storey_count, spacing) @ rotation.T).astype(np.float32)))
    assert np.allclose(scene.summary()["up"], rotation[:, 2], atol=0.02)


def test_floaters_move_neither_up_nor_the_floor():
    rng = np.random.default_rng(0)
    points = make_building(1, 0.05)
    points = np.vstack([points, rng.uniform(-12, 12, (len(points) * 3 // 100, 3))])
    scene = level(Scene("a", rng.permutation(points).astype(np.float32)))
    assert np.allclose(scene.scene_from_source[2], (0, 0, 1, 0), atol=0.02)


def test_an_empty_closed_room_notes_that_up_is_assumed():
    scene = level(Scene("a", make_building(1, furniture=()).astype(np.float32)))
    assert scene.notes == ("The geometry does not show which way is up; z was assumed. See --up.",)


def make_single_view():
    """Return a wall, a strip of floor and a seat, with Z up. The wall is larger than the floor."""
    rng = np.random.default_rng(0)
    bounds = [
        ((0, 1.2, 0), (2.6, 1.2, 1.7), 12000),
        ((0, 0, 0), (2.6, 1.2, 0), 3000),
        ((1, 0.3, 0.45), (1.7, 0.9, 0.45), 1500),
        ((0.8, 0.6, 0.5), (1.9, 0.6, 1.2), 2500),
    ]
    return np.vstack([rng.uniform(low, high, (count, 3)) for low, high, count in bounds]) + 0.05


@pytest.mark.parametrize("angle", [0, -90, 90, 180], ids=["z", "y", "-y", "-z"])
def test_a_single_view_notes_that_up_is_assumed_and_keeps_z_up(angle):
    rotation = Rotation.from_euler("x", angle, degrees=True).as_matrix()
    scene = level(Scene("a", (make_single_view() @ rotation.T).astype(np.float32)))
    assert "was assumed" in scene.notes[0]
    assert angle or np.allclose(scene.summary()["up"], (0, 0, 1), atol=0.02)


def test_a_single_view_keeps_the_up_of_its_format():
    rotation = Rotation.from_euler("x", -90, degrees=True).as_matrix()
    scene = level(Scene("a", (make_single_view() @ rotation.T).astype(np.float32), up=rotation[:, 2]))
    assert np.allclose(scene.summary()["up"], (0, 1, 0), atol=0.02)


@pytest.mark.parametrize(("size", "note_count"), [((5, 4, 2.6), 0), ((5, 2.6, 4), 1)])
def test_a_cloud_without_planes_notes_an_unlikely_up(size, note_count):
    points = np.random.default_rng(0).uniform(0, size, (400, 3))
    assert len(level(Scene("a", points.astype(np.float32))).notes) == note_count


@pytest.mark.parametrize(
    ("header", "delimiter"),
    [
        ("x y z r g b,Remarks", " "),
        ("X\tY\tZ\tR\tG\tB,Remarks", "\t"),
        ("X;Y;Z;R;G;B,Remarks", ";"),
        ("x,y,z,r,g,b;Remarks", ","),
        ('"x" "y" "z" "r" "g" "b"', " "),
        ("x, y, z, r, g, b", " "),
        ("//X Y Z Rf Gf Bf", " "),
        ("x,y,z,color_r,color_g,color_b", ","),
        ("X,Y,Z,Color R,Color G,Color B", ","),
        ("x y z", " "),
    ],
)
def test_colour_is_read_under_irregular_headers(tmp_path, header, delimiter):
    table(POINTS, COLORS, header=header, delimiter=delimiter)(tmp_path / "a.txt")
    assert_holds(open_scene(tmp_path / "a.txt"))


def test_names_of_several_words_do_not_shift_the_columns(tmp_path):
    table(np.arange(len(POINTS))[:, None], POINTS, COLORS, header="Point ID X Y Z R G B")(tmp_path / "a.txt")
    assert_holds(open_scene(tmp_path / "a.txt"))


def test_possible_colours_under_unknown_names_are_noted(tmp_path):
    table(POINTS, COLORS, header="x y z rouge vert bleu")(tmp_path / "a.txt")
    assert open_scene(tmp_path / "a.txt").notes[0].endswith("not named red, green and blue: rouge, vert, bleu.")


def test_a_header_may_have_other_separators_than_the_rows(tmp_path):
    table(COLORS[:, ::-1], POINTS, header="b,g,r,x,y,z", delimiter="\t")(tmp_path / "a.txt")
    assert_holds(open_scene(tmp_path / "a.txt"))


@pytest.mark.parametrize(
    ("sizes", "metres_per_unit"),
    [
        ([(80, 0.3, 10), (80, 40, 0.2), (45, 1.2, 6), (2.5, 1.2, 2)], 1),
        ([(40, 35, 4), (60, 35, 4)], 1),
        ([(500, 10, 260), (400, 10, 260), (50, 50, 90)], 0.01),
    ],
    ids=["warehouse", "rooms", "walls in cm"],
)
def test_long_thin_boxes_keep_their_units(tmp_path, sizes, metres_per_unit):
    objects = [{"id": index, "label": "a", "center": (0, 0, 0), "size": size} for index, size in enumerate(sizes)]
    (tmp_path / "a.boxes.json").write_text(json.dumps({"objects": objects}))
    scene = open_scene(tmp_path / "a.boxes.json")
    assert np.allclose([box.size for box in scene.objects], np.multiply(sizes, metres_per_unit))
    assert "--units" in scene.notes[0]
