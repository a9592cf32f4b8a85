import json
import re
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deixis.engine.errors import DeixisError, NoIntrinsics, ScanError
from deixis.engine.hints import Hints
from deixis.engine.scene.agreement import FrameComparer
from deixis.engine.scene.box import aligned
from deixis.engine.scene.geometry import about_z, affine
from deixis.engine.scene.opening import open_scene
from deixis.engine.scene.saving import save_scene
from tests import layouts, rooms
from tests.conftest import shared
from tests.scene.test_rgbd_readers import WRITERS, in_room, poses

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in matmul:RuntimeWarning:tests")
every_layout = pytest.mark.parametrize("write", layouts.SOURCE_FROM_ROOM, ids=lambda write: write.__name__)


def written(tmp_path, write, shots=None, name="scene0007_00"):
    write(folder := tmp_path / "Büro 部屋" / "posed" / name, shots or rooms.walk())
    return folder


def assert_is_the_room(scene, source_from_room, kept=range(12)):
    assert np.allclose(poses(scene), [source_from_room @ rooms.walk()[at].pose for at in kept], atol=1e-4)
    assert rooms.distance_to_surface(in_room(scene, source_from_room)).max() < 0.012
    assert np.allclose(scene.summary()["up"], source_from_room[:3, 2], atol=0.005)
    on_sofa = rooms.FURNITURE[3].contains(in_room(scene, source_from_room), 0.005)
    assert np.allclose(np.median(scene.colors[on_sofa], axis=0), rooms.FURNITURE[3].color, atol=6)


def assert_frames_fit(scene):
    """A point seen in one frame is on the same surface in the next, or is occluded there."""
    fit = FrameComparer(scene.frames).measure_fit(np.array([frame.scene_from_camera for frame in scene.frames]))
    assert fit.matches > 500
    assert fit.conflict_fraction < 0.08


@every_layout
def test_each_gives_the_same_room_also_from_a_read_only_folder_with_hidden_files(tmp_path, write):
    folder = written(tmp_path, write)
    for path in list(folder.rglob("*")):
        (path.parent / f"._{path.name}").write_bytes(b"resource fork")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    scene = open_scene(folder)
    assert_is_the_room(scene, layouts.SOURCE_FROM_ROOM[write])
    assert_frames_fit(scene)
    assert (scene.skipped_frames, scene.notes) == (0, ())
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)


@every_layout
def test_lost_tracking_skips_that_frame_alone(tmp_path, write):
    shots = [shot._replace(pose=np.full((4, 4), -np.inf)) if at == 4 else shot for at, shot in enumerate(rooms.walk())]
    scene = open_scene(written(tmp_path, write, shots))
    assert scene.skipped_frames == 1
    assert_is_the_room(scene, layouts.SOURCE_FROM_ROOM[write], [at for at in range(12) if at != 4])


def displaced(by_frame):
    return [
        shot._replace(pose=affine(translation=np.array([0.6, 0.3, -0.7]) * by_frame.get(at, 0)) @ shot.pose)
        for at, shot in enumerate(rooms.walk())
    ]


@every_layout
@pytest.mark.parametrize(("stray", "metres"), [(4, 20), (0, 1e9)])
def test_tracking_that_diverged_skips_that_frame_alone(tmp_path, write, stray, metres):
    scene = open_scene(written(tmp_path, write, displaced({stray: metres})))
    assert scene.skipped_frames == 1
    assert "far from all the others: 1" in scene.notes[0]
    assert_is_the_room(scene, layouts.SOURCE_FROM_ROOM[write], [at for at in range(12) if at != stray])


@pytest.mark.parametrize("by_frame", [{9: 6, 10: 13, 11: 20}, {9: 25, 10: 25, 11: 25}], ids=["corridor", "second room"])
def test_frames_far_away_are_kept_if_they_were_walked_to_or_are_many(tmp_path, by_frame):
    assert len(open_scene(written(tmp_path, layouts.replica, displaced(by_frame))).frames) == 12


@pytest.mark.parametrize(
    ("write", "gone", "corrupt"),
    [
        (layouts.redwood, "*/2.*", "depth/9.png"),
        (layouts.replica, "results/*000002.*", "results/frame000009.jpg"),
        (layouts.scannet_exported, "color/2.jpg", "pose/9.txt"),
        (layouts.posed_images, "00020.png", "00090.jpg"),
        (layouts.scanner_app, "frame_00002.jpg", "frame_00009.json"),
        (layouts.nerfstudio, "images/f2.jpg", "depths/f9.png"),
        (layouts.arkitscenes, "*/lowres_wide/*997.017.png", "*/*/*1004.018.pincam"),
    ],
)
def test_missing_and_corrupt_files_skip_their_frames_alone(tmp_path, write, gone, corrupt):
    folder = written(tmp_path, write)
    assert len(open_scene(folder).frames) == 12
    for path in folder.glob(gone):
        path.unlink()
    (damaged,) = folder.glob(corrupt)
    damaged.write_bytes(damaged.read_bytes()[:60])
    scene = open_scene(folder)
    assert scene.skipped_frames == 2
    assert_is_the_room(scene, layouts.SOURCE_FROM_ROOM[write], [0, 1, 3, 4, 5, 6, 7, 8, 10, 11])


def rewrite(folder, pattern, change):
    paths = list(folder.glob(pattern))
    assert paths
    for path in paths:
        path.write_text(change(path.read_text()))


@pytest.mark.parametrize(
    ("write", "pattern", "change", "cause"),
    [
        (layouts.scannet_exported, "pose/*", lambda text: text + "end", r"0\.txt, line 5: 'end' is not a number"),
        (layouts.sequences, "*/*.txt", lambda text: text.split("\n", 1)[1], r"0\.pose\.txt .* 12 numbers, not 16"),
        (layouts.scanner_app, "*.json", lambda text: text.replace("AR", ""), r"0\.json .*`cameraPoseARFrame`"),
        (layouts.arkitscenes, "*/*/*.pincam", lambda text: "-" + text, r"995\.018\.pincam is not a camera"),
        (layouts.scannet_sens, "*.txt", lambda text: text.replace("1.000000 \n", "7 \n"), "axisAlignment is not a"),
        (layouts.scannet_sens, "*.txt", lambda text: text.replace("-2.000000", "2e9"), "by more than 10 km"),
        (layouts.replica, "K.txt", lambda text: text.replace("e+02", "e+92", 1), r"K\.txt is not a camera matrix"),
        (layouts.posed_images, "0*.txt", lambda text: "2 " * 16, "pose of frame 0 is not a rotation"),
        (layouts.arkitscenes, "*.json", lambda text: re.sub(r"\[[\d.]+,", "[NaN,", text), "object 0 .* not a number"),
    ],
)
def test_when_all_files_of_a_kind_are_bad_the_first_is_named_with_the_cause(tmp_path, write, pattern, change, cause):
    rewrite(folder := written(tmp_path, write), pattern, change)
    with pytest.raises(ScanError, match=cause):
        open_scene(folder)


def test_one_bad_pose_file_is_skipped_and_named_with_the_cause(tmp_path):
    rewrite(folder := written(tmp_path, layouts.scannet_exported), "pose/3.txt", lambda text: text + "end")
    scene = open_scene(folder)
    assert scene.skipped_frames == 1
    assert scene.notes[0].endswith("3.txt, line 5: 'end' is not a number.")


@pytest.mark.parametrize(
    ("write", "pattern", "change"),
    [
        (layouts.scannet_exported, "*/*.txt", lambda text: text.replace(".", ",")),
        (layouts.redwood, "*/*.log", lambda text: text.replace(".", ",")),
        (layouts.redwood, "*.json", lambda text: text.replace('"width": 160', '"width": 160.0')),
        (layouts.nerfstudio, "*.json", lambda text: re.sub(r'("fl_.": )([\d.]+)', r'\1"\2"', text)),
    ],
)
def test_numbers_as_other_programs_write_them_give_the_same_room(tmp_path, write, pattern, change):
    rewrite(folder := written(tmp_path, write), pattern, change)
    assert_is_the_room(open_scene(folder), layouts.SOURCE_FROM_ROOM[write])


@pytest.mark.parametrize("write", [*layouts.SOURCE_FROM_ROOM, *WRITERS], ids=lambda write: write.__name__)
def test_a_scan_with_a_damaged_file_opens_or_is_refused_but_never_crashes(tmp_path, write):
    folder = tmp_path / "scans" / "scene0007_00"
    write(folder) if write in WRITERS else write(folder, rooms.walk()[:2])
    by_kind = {re.sub(r"\d+", "", str(path)): path for path in sorted(tmp_path.rglob("*")) if path.is_file()}

    @settings(max_examples=20)
    @given(seed=st.integers(0, 10**6))
    def damage(seed):
        rng = np.random.default_rng(seed)
        data = np.frombuffer(sound := (path := rng.choice([*by_kind.values()])).read_bytes(), np.uint8).copy()
        places = rng.integers(min(rng.choice([400, len(data)]), len(data)), size=rng.integers(1, 4))
        data[places] = rng.choice([*b'0123456789 -.,;"e\n', 0, 0xFF], len(places))
        path.write_bytes(data[: len(data) if seed % 4 else rng.integers(len(data))])
        try:
            facts = open_scene(folder).summary()
        except DeixisError as error:
            assert folder.name in str(error)
        else:
            assert np.isfinite(facts["bounds"]).all()
        finally:
            path.write_bytes(sound)

    damage()


def test_frames_that_could_go_with_either_of_two_poses_are_refused(tmp_path):
    folder = written(tmp_path, layouts.redwood)
    for path in (*folder.glob("*/0.*"), *folder.glob("*/11.*")):
        path.unlink()
    with pytest.raises(ScanError, match="12 poses for 10 frames"):
        open_scene(folder)


@pytest.mark.parametrize("part", ["", "scene0007_00.sens", "scene0007_00_vh_clean_2.ply"])
def test_scannets_objects_are_aligned_and_keep_their_vertices_when_some_are_dropped(tmp_path, part):
    folder = layouts.write_annotated_mesh(written(tmp_path, layouts.scannet_sens), spoilt=range(0, 9000, 7))
    scene = open_scene(folder / part)
    assert np.allclose(scene.scene_from_source, np.eye(4))
    assert (scene.name, len(scene.frames)) == ("scene0007_00", 12)
    assert "1,286" in scene.notes[0]
    assert [(box.id, box.label) for box in scene.objects] == [(box.id, box.label) for box in rooms.FURNITURE]
    assert np.allclose(aligned(scene.objects), aligned(rooms.FURNITURE), atol=1e-4)
    for at, box in enumerate(rooms.FURNITURE):
        assert (scene.colors[scene.instances == at] == box.color).all()


def test_another_data_set_in_scannets_layout_is_levelled_by_its_own_floor(tmp_path):
    shots = [shot._replace(pose=layouts.ALIGNMENT @ rooms.TILTED @ shot.pose) for shot in rooms.walk()]
    folder = written(tmp_path, layouts.scannet_exported, shots, "office")
    (folder / "office.txt").unlink()
    assert_is_the_room(open_scene(folder), rooms.TILTED)


def test_a_folder_opens_as_its_one_mesh_but_never_as_its_one_table(tmp_path):
    (folder := tmp_path / "export").mkdir()
    np.savetxt(folder / "camera.csv", np.eye(4))
    with pytest.raises(ScanError, match="not a scan that Deixis knows"):
        open_scene(folder)
    rooms.write_ply(folder / "room.ply", np.eye(3))
    assert len(open_scene(folder).points) == 3


def test_arkitscenes_boxes_land_on_their_furniture(tmp_path):
    scene = open_scene(written(tmp_path, layouts.arkitscenes))
    boxes = [box.transformed(scene.source_from_scene) for box in scene.objects]
    assert np.allclose(aligned(boxes), aligned(rooms.FURNITURE), atol=1e-6)


def test_a_sens_file_is_read_in_place_and_can_be_converted(tmp_path):
    shots = rooms.walk()[:2] * 150
    path = layouts.write_sens(
        layouts.write_annotated_mesh(layouts.write_facts(tmp_path / "a")) / "a.sens", shots, raw=True
    )
    tracemalloc.start()
    scene = open_scene(path)
    assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    tracemalloc.stop()
    save_scene(replace(scene, frames=scene.frames[:2]), tmp_path / "a.h5")
    assert np.allclose(open_scene(tmp_path / "a.h5").frames[1].read_depth(), shots[1].depth, atol=1e-3)


def test_a_corrupt_image_in_a_sens_file_is_skipped_though_the_points_are_the_meshs(tmp_path):
    folder = layouts.write_annotated_mesh(written(tmp_path, layouts.scannet_sens))
    blob = open_scene(folder).frames[5].depth
    with blob.path.open("r+b") as file:
        file.seek(blob.offset)
        file.write(bytes(40))
    assert [frame.name for frame in open_scene(folder).frames] == [str(at) for at in range(12) if at != 5]


@pytest.mark.parametrize("quarters", [1, 3])
@pytest.mark.parametrize("up_is_known", [True, False])
def test_a_phone_held_upright_gives_a_level_room_and_upright_pictures(tmp_path, quarters, up_is_known):
    shots = [rooms.cast(shot.pose @ affine(about_z(quarters * np.pi / 2))) for shot in rooms.walk(16)]
    layouts.scanner_app(tmp_path / "a", shots) if up_is_known else rooms.write_pose_list(
        tmp_path / "a", layouts.Y_UP, shots
    )
    save_scene(open_scene(tmp_path / "a"), tmp_path / "a.h5")
    for scene in map(open_scene, (tmp_path / "a", tmp_path / "a.h5")):
        assert np.allclose(scene.summary()["up"], (0, 1, 0), atol=0.005)
        frame = scene.frames[3]
        truth = rooms.cast(rooms.walk(16)[3].pose, frame.depth_camera)
        assert np.allclose(poses(scene)[3], layouts.Y_UP @ truth.pose, atol=1e-6)
        assert truth.depth.shape == (160, 120)
        assert np.median(np.abs(frame.read_depth() - truth.depth)) < 1e-3
        assert np.abs(np.asarray(frame.read_color().resize((120, 160)), int) - truth.color).mean() < 3


def test_portrait_frames_are_read_as_they_are(tmp_path):
    lens = rooms.LENS._replace(cx=59.5, cy=79.5, width=120, height=160)
    scene = open_scene(rooms.write_pose_list(tmp_path / "a", shots=rooms.walk(12, lens), lens=lens))
    assert_is_the_room(scene, rooms.TILTED)


def test_poses_in_millimetres_give_the_same_room_in_millimetres(tmp_path):
    shots = [shot._replace(pose=affine(shot.pose[:3, :3], 1000 * shot.pose[:3, 3])) for shot in rooms.walk()]
    scene = open_scene(rooms.write_pose_list(tmp_path / "a", np.eye(4), shots))
    assert rooms.distance_to_surface(in_room(scene, affine(np.eye(3) * 1000))).max() < 0.012
    assert np.allclose(sorted(np.ptp(scene.points[:, :2], axis=0)), [4, 5], atol=0.06)


def test_hints_give_what_the_files_do_not(scan):
    (scan / "K.txt").unlink()
    for path in (scan / "depth").iterdir():
        Image.fromarray(np.asarray(Image.open(path)) * np.uint16(4)).save(path)
    with pytest.raises(NoIntrinsics, match="--intrinsics"):
        open_scene(scan)
    with pytest.raises(NoIntrinsics, match="about 640x480, but its own are 160x120"):
        open_scene(scan, hints=Hints((520, 520, 320, 240)))
    assert "do not fit together" in open_scene(scan, hints=Hints(rooms.LENS[:4])).notes[0]
    assert_is_the_room(open_scene(scan, hints=Hints(rooms.LENS[:4], depth_scale=4000)), rooms.TILTED)
    with pytest.raises(DeixisError, match="positive"):
        Hints(depth_scale=float("nan"))


def test_a_list_of_frames_without_depth_or_with_paths_that_leave_the_scan_is_refused(tmp_path):
    path = written(tmp_path, layouts.nerfstudio) / "transforms.json"
    whole = json.loads(path.read_text())
    for change, message in (({"depth_file_path": ""}, "needs depth"), ({"file_path": "../x.jpg"}, "outside")):
        path.write_text(json.dumps(whole | {"frames": [frame | change for frame in whole["frames"]]}))
        with pytest.raises(ScanError, match=message):
            open_scene(path)


@pytest.mark.parametrize(
    ("name", "frames", "note"),
    [("redwood", 12, "PrimeSense"), ("tum-cabinet", 58, "freiburg3")],
)
def test_real_scans_fit_together_and_say_what_was_assumed(name, frames, note):
    scene = open_scene(shared(f"data/{name}"))
    assert len(scene.frames) == frames
    assert [one for one in scene.notes if note in one]
    assert_frames_fit(scene)


def test_real_phone_scan_skips_no_frames():
    scene = open_scene(shared("data/iphone"))
    assert (len(scene.frames), scene.skipped_frames, scene.notes) == (5, 0, ())
    assert_frames_fit(scene)


def test_seven_scenes_without_a_matrix_gets_the_published_one(tmp_path):
    for path in shared("golden/video3d/frames").glob("frame-*"):
        shutil.copyfile(path, tmp_path / path.name)
    scene = open_scene(tmp_path)
    assert scene.frames[0].depth_camera[:4] == (585, 585, 320, 240)
    assert "published" in scene.notes[0]
