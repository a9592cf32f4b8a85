"""Digests of a scene's content, for its cache key."""

from contextlib import suppress

import numpy as np

from deixis.engine import cache
from deixis.engine.scene.frame import Blob, Frame
from deixis.engine.scene.scene import Scene

_SAMPLE_SIZE = 4096


def digest_content(scene: Scene) -> str:
    """Digest every point and image. A scene that has neither is identified by its objects."""
    images = [_identify_image(blob) for frame in scene.frames for blob in (frame.color, frame.depth)]
    boxes = [] if len(scene.points) or scene.frames else [box.to_json() for box in scene.objects or ()]
    return cache.digest(scene.name, digest_sample(scene), scene.points, scene.colors, images, boxes)


def digest_sample(scene: Scene) -> str:
    """Digest a sample of the points, the cameras, and the images' locations. It reads no file."""
    step = len(scene.points) // _SAMPLE_SIZE + 1
    colors = None if scene.colors is None else scene.colors[::step]
    poses = np.array([frame.scene_from_camera for frame in scene.frames])
    return cache.digest(len(scene.points), scene.points[::step], colors, poses, [*map(_locate_images, scene.frames)])


def _locate_images(frame: Frame) -> tuple[object, ...]:
    blobs = [(blob._replace(data=None), len(blob.data or b"")) for blob in (frame.color, frame.depth)]
    return blobs, frame.color_camera, frame.depth_camera, frame.depth_scale


def _identify_image(blob: Blob) -> object:
    if blob.data is not None:
        return cache.digest(np.frombuffer(blob.data, np.uint8))
    with suppress(OSError):  # Reported when the image is read.
        status = blob.path.stat()
        return blob.path.absolute(), status.st_size, status.st_mtime_ns
    return None
