"""From a house to a scene: posed RGB-D frames and a cloud, perfect or with a real scanner's faults."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageFilter

from deixis.engine.progress import Progress, Report, silent, track
from deixis.engine.scene import Frame, Intrinsics, Scene
from deixis.engine.scene.frame import Blob
from deixis.engine.scene.geometry import looking, transform, voxel_keys
from deixis.engine.scene.graph import SceneGraph
from deixis.engine.scene.readers.layouts.shots import Preview
from deixis.engine.synvl3d.furniture.library import Model, models_in
from deixis.engine.synvl3d.furniture.patterns import noise
from deixis.engine.synvl3d.houses.house import House, read_house
from deixis.engine.synvl3d.manifest import libraries_for
from deixis.engine.synvl3d.scans.cloud import Cloud, sampled
from deixis.engine.synvl3d.scans.shell import meshes_of
from deixis.engine.synvl3d.scans.stage import Stage, View
from deixis.engine.synvl3d.scans.walk import walk

CAMERA = Intrinsics(500, 500, 319.5, 239.5, 640, 480)
SPACING = 0.018
_RANGE = 5.5


def scan_file(path: Path, report: Report, preview: Preview) -> Scene:
    house = msgspec.structs.replace(read_house(path), name=path.stem)
    return scan(house, models_in(libraries_for(path)), report, preview)


def scan(
    house: House,
    models: Mapping[str, Model],
    report: Report = silent,
    preview: Preview = None,
) -> Scene:
    """The scene, with its frames' images in memory. The same house always gives the same one."""
    boxes, rooms = house.contents()
    meshes = meshes_of(house, models, report)
    report(Progress("Building the house"))
    stage, rng = Stage(house, meshes), np.random.default_rng(house.seed)

    def scene_of(cloud: Cloud) -> Scene:
        return Scene(
            house.name, *cloud[:2], objects=boxes, instances=stage.owner[cloud.face], rooms=rooms, levelled=True
        )

    clouds = [] if house.scanner_faults else [sampled(stage, SPACING, rng)]
    if preview and clouds:
        preview(scene_of(clouds[0]))
    frames = []
    poses = walk(SceneGraph(boxes, rooms), rng, rng.uniform(0.65, 0.9) if house.scanner_faults else 1.0)
    for number, pose in enumerate(track(poses, "Filming the house", report)):
        view = stage.view(pose, CAMERA)
        if house.scanner_faults:
            view, pose = _sensed(view, stage, rng), _tracked(pose, rng)
            clouds.append(_seen(view, pose))
        images = Blob.picture(view.picture), Blob.depth(view.depth)
        frames.append(Frame(f"frame-{number}", pose, *images, CAMERA, CAMERA))
    cloud = Cloud.joined(clouds)
    return replace(scene_of(_thinned(cloud) if house.scanner_faults else cloud), frames=tuple(frames))


def _sensed(view: View, stage: Stage, rng: np.random.Generator) -> View:
    """A soft picture, and depth that is noisier with distance and lost on glass, black, edges and in patches."""
    depth, size = view.depth, view.picture.size
    slope = np.hypot(*np.gradient(depth)) / np.maximum(depth, 0.1)
    dark = np.asarray(view.picture.convert("L")) < 24
    patchy = noise(rng, 15, 20, size)
    lost = (
        (stage.glass[view.face] & (patchy > -0.8))
        | (dark & (patchy > 0.3))
        | (patchy > 2.1)
        | (slope > 0.025)
        | (depth > _RANGE)
    )
    error = (0.0015 + 0.0016 * depth**2) * (0.7 * noise(rng, 120, 160, size) + 0.7 * noise(rng, 8, 10, size))
    blurred = np.asarray(view.picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2))))
    exposed = blurred * np.float32(rng.uniform(0.85, 1.12)) + 2.5 * noise(rng, 240, 320, size)[..., None]
    return View(
        Image.fromarray(exposed.clip(0, 255).astype(np.uint8)),
        np.where(lost | (depth == 0), 0, depth + error),
        view.face,
    )


def _tracked(pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A pose as tracking would estimate it: off by some millimetres and a fifth of a degree."""
    slip = np.linalg.inv(looking(np.zeros(3), 0, 0)) @ looking(rng.normal(0, 0.004, 3), *rng.normal(0, 0.003, 2))
    return pose @ slip


def _seen(view: View, pose: np.ndarray) -> Cloud:
    rows, columns = (2 * part for part in np.nonzero(view.depth[::2, ::2]))
    points = transform(pose, CAMERA.rays(columns, rows) * view.depth[rows, columns, None]).astype(np.float32)
    return _thinned(Cloud(points, np.asarray(view.picture)[rows, columns], view.face[rows, columns]))


def _thinned(cloud: Cloud) -> Cloud:
    """One reading from each voxel, so that every point keeps its own object."""
    return cloud.part(np.unique(voxel_keys(cloud.points, SPACING), return_index=True)[1])
