"""The test room, laid out as data sets and phone apps have it. Each writer takes a folder and the shots."""

import io
import json
import struct
import zlib

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from deixis.engine.scene.geometry import about_z, affine, transform
from tests import rooms
from tests.rooms import LENS, TILTED, matrix_of, save_shot

FLIP = np.diag([1.0, -1, -1, 1])
Y_UP = affine(Rotation.from_euler("x", -90, degrees=True).as_matrix())
ALIGNMENT = affine(about_z(0.6), np.array([-2.0, 1.5, -0.1]))
"""ScanNet's files are in the frame that this takes to the room's."""


def square(lens):
    return affine(np.array(matrix_of(lens)))


def write_sens(path, shots, color_size=(324, 242), lens=LENS, raw=False):
    def encoded(shot):
        picture, depth = (
            Image.fromarray(shot.color).resize(color_size),
            np.rint(shot.depth * 1000).astype("<u2").tobytes(),
        )
        picture.save(file := io.BytesIO(), "JPEG", quality=95)
        return (picture.tobytes(), depth) if raw else (file.getvalue(), zlib.compress(depth))

    images = {id(shot.color): shot for shot in shots}
    images = {key: encoded(shot) for key, shot in images.items()}
    with path.open("wb") as file:
        file.write(struct.pack("<IQ", 4, 6) + b"sensor")
        file.write(np.array([square(lens.resized(*color_size)), np.eye(4), square(lens), np.eye(4)], "<f4").tobytes())
        file.write(struct.pack("<2i4IfQ", *((0, 0) if raw else (2, 1)), *color_size, *lens[4:], 1000, len(shots)))
        for shot in shots:
            color, depth = images[id(shot.color)]
            pose = np.linalg.inv(ALIGNMENT) @ shot.pose if np.isfinite(shot.pose).all() else shot.pose
            file.write(struct.pack("<16f4Q", *pose.ravel(), 0, 0, len(color), len(depth)) + color + depth)
        file.write(struct.pack("<Q", 0))
    return path


def write_facts(folder):
    folder.mkdir(parents=True, exist_ok=True)
    numbers = " ".join(f"{number:.6f}" for number in ALIGNMENT.ravel())
    (folder / f"{folder.name}.txt").write_text(f"axisAlignment = {numbers} \ncolorHeight = 242\n")
    return folder


def write_annotated_mesh(folder, spoilt=()):
    """Each piece of furniture is two segments. The vertices at `spoilt` are not numbers."""
    parts = [box.surface(0.04) for box in (rooms.WALLS, *rooms.FURNITURE)]
    owner = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    points = transform(np.linalg.inv(ALIGNMENT), np.concatenate(parts))
    points[list(spoilt)] = np.nan
    colors = np.array([(190, 185, 170), *(box.color for box in rooms.FURNITURE)])[owner]
    rooms.write_ply(folder / f"{folder.name}_vh_clean_2.ply", points, colors)
    segments = {"segIndices": (100 * owner + np.arange(len(owner)) % 2).tolist()}
    (folder / f"{folder.name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps(segments))
    groups = [{"objectId": 9, "segments": [101], "label": "emptied by a later group"}]
    groups += [
        {"objectId": b.id, "segments": [100 * b.id + 100, 100 * b.id + 101], "label": b.label} for b in rooms.FURNITURE
    ]
    (folder / f"{folder.name}.aggregation.json").write_text(json.dumps({"segGroups": groups}))
    return folder


def scannet_sens(folder, shots):
    write_sens(write_facts(folder) / f"{folder.name}.sens", shots)


def scannet_downloaded(folder, shots):
    write_sens(write_annotated_mesh(write_facts(folder)) / f"{folder.name}.sens", shots, raw=True)


def scannet_exported(folder, shots):
    for name in ("pose", "intrinsic"):
        (write_facts(folder) / name).mkdir()
    for at, shot in enumerate(shots):
        save_shot(shot, folder / "color" / f"{at}.jpg", folder / "depth" / f"{at}.png")
        np.savetxt(folder / "pose" / f"{at}.txt", np.linalg.inv(ALIGNMENT) @ shot.pose)
    for kind in ("color", "depth"):
        np.savetxt(folder / "intrinsic" / f"intrinsic_{kind}.txt", square(LENS))


def posed_images(folder, shots):
    write_facts(folder.parents[1] / "scans" / folder.name)
    for at, shot in enumerate(shots):
        save_shot(shot, folder / f"{10 * at:05}.jpg", folder / f"{10 * at:05}.png")
        np.savetxt(folder / f"{10 * at:05}.txt", np.linalg.inv(ALIGNMENT) @ shot.pose)
    np.savetxt(folder / "intrinsic.txt", square(LENS))


def redwood(folder, shots):
    (folder / "scene").mkdir(parents=True)
    with (folder / "scene" / "trajectory.log").open("w") as log:
        for at, shot in enumerate(shots):
            save_shot(shot, folder / "image" / f"{at}.jpg", folder / "depth" / f"{at}.png")
            np.savetxt(log, TILTED @ shot.pose, header=f"{at}\t{at}\t{at + 1}", comments="")
    camera = {"width": LENS.width, "height": LENS.height, "intrinsic_matrix": np.ravel(matrix_of(LENS), "F").tolist()}
    (folder / "camera_intrinsic.json").write_text(json.dumps(camera))


def replica(folder, shots):
    for at, shot in enumerate(shots):
        save_shot(shot, folder / "results" / f"frame{at:06}.jpg", folder / "results" / f"depth{at:06}.png", 6553.5)
    np.savetxt(folder / "traj.txt", [shot.pose.ravel() for shot in shots])
    np.savetxt(folder / "K.txt", matrix_of(LENS))


def sequences(folder, shots):
    for at, shot in enumerate(shots):
        stem = folder / f"seq-{at // 6 + 1:02}" / f"frame-{at % 6:06}"
        save_shot(shot, stem.with_suffix(".color.png"), stem.with_suffix(".depth.png"))
        np.savetxt(stem.with_suffix(".pose.txt"), TILTED @ shot.pose)
    np.savetxt(folder / "camera-intrinsics.txt", matrix_of(LENS))


def arkitscenes(folder, shots):
    frames, lines = folder / "41069021_frames", []
    (frames / "lowres_wide_intrinsics").mkdir(parents=True)
    for at, shot in enumerate(shots):
        time = 995.017 + at
        save_shot(shot, *(frames / kind / f"41069021_{time:.3f}.png" for kind in ("lowres_wide", "lowres_depth")))
        lens = frames / "lowres_wide_intrinsics" / f"41069021_{time + 0.001:.3f}.pincam"
        np.savetxt(lens, [[*LENS[4:], *LENS[:4]]])
        if np.isfinite(shot.pose).all():
            inverse = np.linalg.inv(shot.pose)
            lines.append([time + 0.003, *Rotation.from_matrix(inverse[:3, :3]).as_rotvec(), *inverse[:3, 3]])
    np.savetxt(frames / "lowres_wide.traj", lines)
    turn = about_z(np.pi / 2)
    boxes = [
        {
            "centroid": b.center.tolist(),
            "axesLengths": b.size[[1, 0, 2]].tolist(),
            "normalizedAxes": turn.T.ravel().tolist(),
        }
        for b in rooms.FURNITURE
    ]
    data = [{"label": b.label, "segments": {"obbAligned": own}} for b, own in zip(rooms.FURNITURE, boxes, strict=True)]
    (folder / "41069021_3dod_annotation.json").write_text(json.dumps({"data": data}))


def scanner_app(folder, shots, lens=LENS):
    for at, shot in enumerate(shots):
        save_shot(shot, picture := folder / f"frame_{at:05}.jpg", folder / f"depth_{at:05}.png")
        Image.open(picture).resize((3 * lens.width, 3 * lens.height)).save(picture)
        matrix = np.ravel(matrix_of(lens.resized(3 * lens.width, 3 * lens.height))).tolist()
        facts = {"cameraPoseARFrame": (Y_UP @ shot.pose @ FLIP).ravel().tolist(), "intrinsics": matrix}
        (folder / f"frame_{at:05}.json").write_text(json.dumps(facts))


def nerfstudio(folder, shots):
    frames = []
    for at, shot in enumerate(shots):
        save_shot(shot, folder / "images" / f"f{at}.jpg", folder / "depths" / f"f{at}.png")
        paths = {"file_path": f"./images/f{at}.jpg", "depth_file_path": f"depths/f{at}.png"}
        frames.append(paths | {"transform_matrix": (TILTED @ shot.pose @ FLIP).tolist()})
    camera = {
        "fl_x": LENS.fx,
        "fl_y": LENS.fy,
        "cx": LENS.cx + 0.5,
        "cy": LENS.cy + 0.5,
        "w": LENS.width,
        "h": LENS.height,
    }
    (folder / "transforms.json").write_text(json.dumps(camera | {"frames": frames[::-1]}))


SOURCE_FROM_ROOM = {
    **dict.fromkeys(
        (scannet_sens, scannet_downloaded, scannet_exported, posed_images, replica, arkitscenes), np.eye(4)
    ),
    **dict.fromkeys((redwood, sequences, nerfstudio), TILTED),
    scanner_app: Y_UP,
}
