"""From a folder's list of frames to a scene: what every layout shares."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from deixis.engine.errors import NoIntrinsics, ScanError
from deixis.engine.hints import NO_HINTS, Hints
from deixis.engine.progress import Report, silent
from deixis.engine.scene.frame import Blob, Frame, Intrinsics
from deixis.engine.scene.geometry import affine
from deixis.engine.scene.readers.folders import IMAGE_SUFFIXES, listing
from deixis.engine.scene.readers.tables import explain_count, read_numbers
from deixis.engine.scene.registration import choose_aligned_frames
from deixis.engine.scene.scene import MAX_FRAMES, Scene

Pinhole = tuple[float, float, float, float] | Intrinsics
"""fx, fy, cx and cy, with the size of picture that they are for if that is known."""
Pixels = Annotated[int, Meta(ge=1, le=65536)]
Preview = Callable[[Scene], None] | None
"""Is given a rough scene, while the whole one is still being made."""

_MAX_ASPECT_ERROR = 0.05
_STREAM_NAMES = {"color": "colour", "depth": "depth"}


class Reading(NamedTuple):
    hints: Hints = NO_HINTS
    report: Report = silent
    preview: Preview = None


class Shot(NamedTuple):
    """A frame as a folder lists it. Any part may be missing."""

    name: str
    pose: np.ndarray | ScanError | None
    """Or why the frame's camera could not be read."""
    color: Path | Blob | None
    depth: Path | Blob | None
    pinhole: Pinhole | None = None


class _Whole(NamedTuple):
    name: str
    pose: np.ndarray
    color: Blob
    depth: Blob
    pinhole: Pinhole | None


class Published(NamedTuple):
    """The camera of a data set whose files do not give it."""

    name: str
    camera: Intrinsics


def read_pinhole(path: Path | None) -> Pinhole | None:
    """From a file with a 3x3 or 4x4 camera matrix, if there is one."""
    return None if path is None else pinhole_of(read_numbers(path), path)


def pinhole_of(numbers: np.ndarray, path: Path) -> Pinhole:
    if numbers.size not in (9, 16):
        raise ScanError(
            f"{path} is not a camera matrix: it has {numbers.size} numbers, not 9. {explain_count(numbers.size, 9)}"
        )
    matrix = numbers.reshape(3 if numbers.size == 9 else 4, -1)
    if (
        not (np.abs(matrix) < 1e6).all()
        or min(matrix[0, 0], matrix[1, 1]) < 1e-3
        or not np.allclose(matrix[2, :3], [0, 0, 1])
    ):
        raise ScanError(f"{path} is not a camera matrix: its rows should be 'fx 0 cx', '0 fy cy' and '0 0 1'.")
    return float(matrix[0, 0]), float(matrix[1, 1]), float(matrix[0, 2]), float(matrix[1, 2])


def read_pose(path: Path | None) -> np.ndarray | ScanError | None:
    """A fault is returned and not raised, as it costs only its own frame."""
    try:
        return None if path is None else pose_of(read_numbers(path), path)
    except ScanError as fault:
        return fault


def pose_of(numbers: np.ndarray, path: Path) -> np.ndarray:
    if numbers.size != 16:
        raise ScanError(
            f"{path} is not a pose: it has {numbers.size} numbers, not 16. {explain_count(numbers.size, 16)}"
        )
    return numbers.reshape(4, 4)


def numbered(folder: Path | None, prefix: str = "", suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> dict[int, Path]:
    """A folder's files by the number that follows the prefix of their names."""
    found = (
        (re.match(rf"{prefix}(\d+)", name), path) for name, path in listing(folder).items() if name.endswith(suffixes)
    )
    return {int(match[1]): path for match, path in found if match}


def paired(path: Path, poses: np.ndarray, colors: Mapping[int, Path], depths: Mapping[int, Path]) -> list[Shot]:
    """A trajectory's poses go with the frames in order. If some frames are gone, their numbers must say which."""
    numbers = sorted(colors.keys() | depths.keys())
    if len(numbers) != len(poses):
        starts = [start for start in (0, 1) if numbers and start <= numbers[0] and numbers[-1] < len(poses) + start]
        if len(starts) != 1:
            raise ScanError(f"{path} has {len(poses)} poses for {len(numbers)} frames. It needs one for each.")
        numbers = [*range(starts[0], starts[0] + len(poses))]
    return [Shot(str(at), pose, colors.get(at), depths.get(at)) for at, pose in zip(numbers, poses, strict=True)]


def assemble(
    folder: Path,
    shots: Sequence[Shot],
    hints: Hints,
    pinhole: Pinhole | None = None,
    *,
    depth_pinhole: Pinhole | None = None,
    published: Published | None = None,
    expected: str = "",
    depth_scale: float = 1000.0,
) -> Scene:
    """The scene of the shots that are whole, with its origin at the first camera.

    `expected` names the file that the camera matrix should be in, for when there is none.
    """
    if len(shots) > MAX_FRAMES:
        raise ScanError(f"{folder} has {len(shots):,} frames; the limit is {MAX_FRAMES:,}.")
    shots = _drop_unsampled(_drop_unsampled(shots, "color"), "pose")
    whole = [
        _Whole(name, pose, _blob(color), _blob(depth), own)
        for name, pose, color, depth, own in shots
        if isinstance(pose, np.ndarray) and color and depth and is_rigid(pose)
    ]
    cause = next((f" {shot.pose}" for shot in shots if isinstance(shot.pose, ScanError)), "")
    if not whole:
        cause = cause or (f" {_lack(shots[0])}" if shots else "")
        raise ScanError(f"No frame of {folder} has a colour image, a depth image and a valid pose.{cause}")
    sizes, notes = (_usual_size([one.color for one in whole]), _usual_size([one.depth for one in whole])), []
    if hints.intrinsics:
        pinhole, depth_pinhole, whole = hints.intrinsics, None, [one._replace(pinhole=None) for one in whole]
    if not pinhole and published and published.camera[4:] in sizes:
        pinhole = published.camera
        notes.append(f"The scan gives no intrinsics, so the published ones of {published.name} were used.")
    rotated_stream = _find_rotated_stream(folder, sizes, whole[0].pinhole or pinhole, depth_pinhole)
    if rotated_stream:
        sizes = (sizes[0][::-1], sizes[1]) if rotated_stream == "color" else (sizes[0], sizes[1][::-1])
    frames: list[Frame] = []
    for name, pose, color, depth, own in whole:
        if not (lens := own or pinhole):
            lacking = f"{folder / expected} is missing, so the" if expected else f"In {folder}, the"
            raise NoIntrinsics(f"{lacking} camera's intrinsics are not known. Give them with --intrinsics FX FY CX CY.")
        color_camera = _measured(folder, lens, sizes).resized(*sizes[0])
        depth_camera = _measured(folder, depth_pinhole or lens, sizes).resized(*sizes[1])
        frames.append(Frame(name, pose, color, depth, color_camera, depth_camera, hints.depth_scale or depth_scale))
    if rotated_stream:
        frames = _rotate_stream(folder, frames, rotated_stream)
        notes.append(f"The {_STREAM_NAMES[rotated_stream]} images were turned by 90° to match the camera.")
    color_aspect, depth_aspect = (width / height for width, height in sizes)
    if not depth_pinhole and abs(color_aspect / depth_aspect - 1) > _MAX_ASPECT_ERROR:
        color_size, depth_size = (f"{width}x{height}" for width, height in sizes)
        notes.append(
            f"Colour is {color_size} and depth is {depth_size}, with one set of intrinsics. They were taken to show "
            "the same view; if one is cropped, colours are misplaced."
        )
    if skipped := len(shots) - len(whole):
        frame_names = {frame.name for frame in frames}
        first = next((shot for shot in shots if shot.name not in frame_names), shots[0])
        cause = cause or f" {_lack(first)}"
        notes.append(f"Frames skipped for a missing image or bad pose: {skipped}, from {first.name}.{cause}")
    scene = Scene(folder.name, frames=tuple(frames), skipped_frames=skipped, notes=tuple(notes))
    return scene.moved(affine(translation=-frames[0].scene_from_camera[:3, 3]))


def _drop_unsampled(shots: Sequence[Shot], part: Literal["color", "pose"]) -> Sequence[Shot]:
    """Phones record colour or poses at a lower rate than depth. The frames in between are not missing anything."""
    has_part = [getattr(shot, part) is not None or isinstance(shot.pose, ScanError) for shot in shots]
    indices = np.flatnonzero(has_part)
    gaps = np.diff(indices)
    if len(gaps) < 2 or (stride := int(np.median(gaps))) < 2:
        return shots
    expected_indices = indices if (gaps % stride).any() else range(indices[0] % stride, len(shots), stride)
    return [shots[index] for index in expected_indices]


def _find_rotated_stream(
    directory: Path, sizes: Sequence[tuple[int, int]], pinhole: Pinhole | None, depth_pinhole: Pinhole | None
) -> Literal["color", "depth"] | None:
    """If one of colour and depth is portrait and the other landscape, return the one that the camera is not."""
    (color_width, color_height), (depth_width, depth_height) = sizes
    if not pinhole or (color_width - color_height) * (depth_width - depth_height) >= 0:
        return None
    is_landscape = pinhole[2] > pinhole[3]
    if depth_pinhole and is_landscape != (depth_pinhole[2] > depth_pinhole[3]):
        raise ScanError(
            f"In {directory}, the colour camera ({color_width}x{color_height}) is a quarter turn from the depth camera "
            f"({depth_width}x{depth_height}). Turn the images and intrinsics of one to match the poses."
        )
    return "depth" if is_landscape == (color_width > color_height) else "color"


def _rotate_stream(directory: Path, frames: list[Frame], stream: Literal["color", "depth"]) -> list[Frame]:
    def rotate_images(quarter_turns: int) -> list[Frame]:
        if stream == "color":
            return [replace(frame, color=frame.color.rotate(quarter_turns)) for frame in frames]
        return [replace(frame, depth=frame.depth.rotate(quarter_turns)) for frame in frames]

    if not (aligned_frames := choose_aligned_frames(rotate_images(1), rotate_images(3))):
        raise ScanError(
            f"In {directory}, the colour images are a quarter turn from the depth images, and their edges do not show "
            f"which way. Turn the {_STREAM_NAMES[stream]} images to match."
        )
    return list(aligned_frames)


def _lack(shot: Shot) -> str:
    """Why a shot is not whole."""
    for part, given in (("pose", shot.pose), ("colour image", shot.color), ("depth image", shot.depth)):
        if given is None:
            return f"Frame {shot.name} has no {part}."
    return f"The pose of frame {shot.name} is not a rotation and a translation, with a last row of 0 0 0 1."


def _blob(image: Path | Blob) -> Blob:
    return image if isinstance(image, Blob) else Blob(image)


def _measured(folder: Path, pinhole: Pinhole, sizes: Sequence[tuple[int, int]]) -> Intrinsics:
    """A matrix without a size was measured for the image whose centre is nearer its principal point."""
    if isinstance(pinhole, Intrinsics):
        return pinhole
    (_, _, x, y), (width, height) = pinhole, min(sizes, key=lambda size: abs(size[0] / 2 - pinhole[2]))
    if not (0.35 < x / width < 0.65 and 0.3 < y / height < 0.7):
        raise NoIntrinsics(
            f"The intrinsics of {folder} are for pictures of about {2 * x:.0f}x{2 * y:.0f}, but its own are "
            f"{width}x{height}. Give those for that size with --intrinsics FX FY CX CY."
        )
    return Intrinsics(*pinhole, width, height)


def is_rigid(pose: np.ndarray) -> bool:
    if not (np.abs(pose) < 1e12).all() or np.abs(pose[3] - [0, 0, 0, 1]).max() > 1e-4:
        return False
    rotation = pose[:3, :3]
    return bool(np.abs(rotation.T @ rotation - np.eye(3)).max() < 0.02 and np.linalg.det(rotation) > 0)


def _usual_size(images: Sequence[Blob]) -> tuple[int, int]:
    """The commonest size among the first three images that can be read."""
    sizes, faults = [], []
    for blob in images:
        try:
            sizes.append(blob.image().size)
        except ScanError as fault:
            faults.append(fault)
        if len(sizes) == 3:
            break
    if not sizes:
        raise faults[0]
    return max(sizes, key=sizes.count)
