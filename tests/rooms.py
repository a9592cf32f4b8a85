"""A small furnished room, ray cast exactly, and writers that lay it out as scanners do."""

import functools
import json
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from deixis.engine.scene import Box, Intrinsics
from deixis.engine.scene.geometry import affine, looking

LENS = Intrinsics(130.0, 130.0, 79.5, 59.5, 160, 120)
WALLS = Box(np.array([0, 0, 1.25]), np.array([5.0, 4.0, 2.5]))


def thing(number, label, color, center, size):
    return Box(np.array(center, float), np.array(size, float), id=number, label=label, color=color)


FURNITURE = (
    thing(0, "table", (150, 100, 50), (0, 0, 0.37), (1.4, 0.8, 0.74)),
    thing(1, "chair", (200, 30, 30), (-0.3, 0.62, 0.45), (0.44, 0.44, 0.9)),  # Touching the table.
    thing(2, "chair", (30, 60, 200), (1.6, -1.2, 0.45), (0.44, 0.44, 0.9)),
    thing(3, "sofa", (40, 150, 60), (-2.0, -0.5, 0.4), (0.9, 2.0, 0.8)),
    thing(4, "mug", (240, 240, 240), (0.4, -0.1, 0.81), (0.14, 0.14, 0.14)),
)
TILTED = affine(Rotation.from_euler("xyz", [110, 12, 35], degrees=True).as_matrix(), np.array([3.0, -7.0, 2.0]))


class Shot(NamedTuple):
    pose: np.ndarray
    color: np.ndarray
    depth: np.ndarray
    owner: np.ndarray


def cast(pose, lens=LENS):
    rays = lens.rays(np.arange(lens.width), np.arange(lens.height)[:, None]) @ pose[:3, :3].T + 1e-9

    def slabs(box):
        reach = (np.array([box.center - box.size / 2, box.center + box.size / 2]) - pose[:3, 3])[:, None, None] / rays
        return reach.min(axis=0).max(axis=-1), reach.max(axis=0).min(axis=-1)

    depth, owner = slabs(WALLS)[1], np.full(rays.shape[:2], -1)
    for box in FURNITURE:
        enter, leave = slabs(box)
        hit = (enter > 0) & (enter < leave) & (enter < depth)
        depth, owner = np.where(hit, enter, depth), np.where(hit, box.id, owner)
    palette = np.array([*(box.color for box in FURNITURE), (190, 185, 170)], np.uint8)
    return Shot(pose, palette[owner], depth, owner)


@functools.cache
def walk(count=12, lens=LENS):
    """Shots from a circle round the table, looking across it."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return [cast(looking(np.array([1.7 * np.cos(a), 1.6 * np.sin(a), 1.6]), a + np.pi, -0.45), lens) for a in angles]


def distance_to_surface(points):
    """From each point to the nearest wall or piece of furniture."""
    return np.min([np.abs((np.abs(points - b.center) - b.size / 2).max(axis=1)) for b in (WALLS, *FURNITURE)], axis=0)


def cloud(spacing=0.04):
    """Points and colours of the room without its ceiling."""
    parts = [(box.surface(spacing), box.color or (190, 185, 170)) for box in (WALLS, *FURNITURE)]
    points = np.concatenate([points for points, _ in parts])
    colors = np.concatenate([np.tile(color, (len(points), 1)) for points, color in parts]).astype(np.uint8)
    return points[points[:, 2] < 2.49], colors[points[:, 2] < 2.49]


def save_shot(shot, color_path, depth_path, scale=1000):
    for path in (color_path, depth_path):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shot.color).save(color_path)
    Image.fromarray(np.rint(shot.depth * scale).astype(np.uint16)).save(depth_path)


def matrix_of(lens):
    return [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]


def write_pose_list(folder, source_from_room=TILTED, shots=None, lens=LENS):
    shots = shots or walk()
    for number, shot in enumerate(shots):
        save_shot(shot, folder / "images" / f"{number}.png", folder / "depth" / f"{number}.png")
    np.savetxt(folder / "poses.txt", [(source_from_room @ shot.pose).ravel() for shot in shots])
    np.savetxt(folder / "K.txt", matrix_of(lens))
    return folder


def write_frame_files(folder, source_from_room=TILTED):
    for number, shot in enumerate(walk()):
        save_shot(shot, folder / f"frame-{number}.color.jpg", folder / f"frame-{number}.depth.png")
        np.savetxt(folder / f"frame-{number}.pose.txt", source_from_room @ shot.pose)
    np.savetxt(folder / "camera-intrinsics.txt", matrix_of(LENS))
    return folder


def write_tum(folder, source_from_room=TILTED):
    lists = {name: ["# a comment"] for name in ("rgb", "depth", "groundtruth")}
    for number, shot in enumerate(walk()):
        time, pose = 1341841278.5 + number, source_from_room @ shot.pose
        save_shot(shot, folder / "rgb" / f"{number}.png", folder / "depth" / f"{number}.png", scale=5000)
        lists["rgb"].append(f"{time + 0.02} rgb/{number}.png")
        lists["depth"].append(f"{time} depth/{number}.png")
        numbers = [time - 0.01, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        lists["groundtruth"] += [" ".join(map(str, numbers)), f"{time + 0.5} 9 9 9 0 0 0 1"]
    for name, lines in lists.items():
        (folder / f"{name}.txt").write_text("\n".join(lines))
    np.savetxt(folder / "K.txt", matrix_of(LENS))
    return folder


def write_ply(path, points, colors=None, encoding="binary_little_endian", color_type="uchar", prefix=""):
    order = ">" if "big" in encoding else "<"
    fields = [(axis, "double", points[:, at]) for at, axis in enumerate("xyz")]
    if colors is not None:
        fields += [(prefix + name, color_type, colors[:, at]) for at, name in enumerate(("red", "green", "blue"))]
    codes = {"double": "f8", "float": "f4", "uchar": "u1", "ushort": "u2"}
    rows = np.rec.fromarrays([f[2] for f in fields], dtype=[(name, order + codes[kind]) for name, kind, _ in fields])
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(points)}"]
    header = "\n".join([*lines, *(f"property {kind} {name}" for name, kind, _ in fields), "end_header\n"])
    text = encoding == "ascii"
    body = "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()).encode() if text else rows.tobytes()
    path.write_bytes(header.encode() + body)
    return path


def write_boxes(path, boxes=FURNITURE, source_from_room=None):
    moved = [box if source_from_room is None else box.transformed(source_from_room) for box in boxes]
    objects = [box.to_json() | ({"color": box.color} if box.color else {}) for box in moved]
    path.write_text(json.dumps({"scene": "room", "objects": objects}), encoding="utf-8")
    return path
