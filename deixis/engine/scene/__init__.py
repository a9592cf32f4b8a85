"""Scenes and their geometry. No torch.

Inside a `Scene` everything is in metres, with Z up and the floor at zero. Transforms are 4x4 float64 matrices
named `target_from_source`. Cameras have OpenCV's axes: x right, y down, z forward.
"""

from deixis.engine.scene.box import Box
from deixis.engine.scene.frame import Blob, Frame, Intrinsics
from deixis.engine.scene.room import Room
from deixis.engine.scene.scene import Scene

__all__ = ["Blob", "Box", "Frame", "Intrinsics", "Room", "Scene"]
