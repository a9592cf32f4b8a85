"""Places to stand and look from, and the words that put a listener there."""

from typing import NamedTuple

import numpy as np

from deixis.engine.scene.graph import Viewpoint
from deixis.engine.synvl3d.language.facts import Anchor
from deixis.engine.synvl3d.language.markup import Said, Words
from deixis.engine.synvl3d.language.noticing import anchor_for
from deixis.engine.synvl3d.language.speaker import Scope, Speaker

_STANDING, _SITTING = 1.55, 1.15


class Stance(NamedTuple):
    kind: str
    viewpoint: Viewpoint
    anchor: Anchor | None = None

    @property
    def objects(self) -> tuple[int, ...]:
        return self.anchor.fit.objects if self.anchor else ()

    def words(self, speaker: Speaker, stated: bool = False) -> Words:
        """`facing the bed`, or if `stated`, `you are facing the bed`."""
        anchor = self.anchor.words(speaker, self.objects) if self.anchor else []
        return speaker.say(self.kind + " stated" * stated, Said("", self.kind, (), self.objects), a=anchor)


def take_stance(speaker: Speaker, scope: Scope, near: int | None = None) -> Stance | None:
    """Somewhere in the scope's room; given an object, somewhere that looks towards it."""
    if scope.room is None or not speaker.can_name(scope):
        return None
    graph, room = speaker.graph, speaker.graph.rooms[scope.room]
    bodies, middle = graph.bodies, room.outline[:, :2].mean(axis=0)
    if speaker.maybe(0.2):
        position = middle + np.ptp(room.outline[:, :2], axis=0) * [speaker.rng.uniform(-0.35, 0.35) for _ in range(2)]
        towards = middle if near is None else bodies.center[near]
        yaw = np.arctan2(*(towards - position)[::-1]) + speaker.rng.gauss(0, 0.5)
        standing = (
            bodies.distance(position)[~bodies.structure & (bodies.bottom < 1.6) & (bodies.top > 0.1)] > 0.15
        ).all()
        return (
            _stance("here", position, np.array([np.cos(yaw), np.sin(yaw)]))
            if standing and room.depth(position) > 0.3
            else None
        )
    options = np.flatnonzero(
        scope.fit.sure & ~bodies.structure & (bodies.span > 0.6) & (room.depth(bodies.center) < 1.3)
    )
    options = options[options != near]
    if not len(options):
        return None
    weights = np.ones(len(options)) if near is None else 1 / (0.4 + graph.pairs.apart[near, options]) ** 2
    (at,) = speaker.rng.choices(options.tolist(), weights.tolist())
    label, anchor, front = speaker.labels[at], anchor_for(speaker, at, scope), bodies.front[at]
    if label in ("door", "doorway", "window"):
        x, y = bodies.axis[at]
        front = np.array([-y, x]) * np.sign(room.depth(bodies.center[at] + 0.3 * np.array([-y, x])))
    if anchor.fit.count != 1 or not front.any():
        return None
    edge = bodies.center[at] + front * bodies.reach(front)[at]
    if label.endswith(("chair", "sofa")) and speaker.maybe(0.7):
        return _stance("sitting on", bodies.center[at], front, anchor, _SITTING)
    if label.startswith("door") and speaker.maybe(0.75):
        return _stance("entering", edge + 0.1 * front, front, anchor)
    turned = speaker.maybe(0.2)
    position = edge + front * (0.5 if turned else 1.6)
    if room.depth(position) < 0.2:
        return None
    return _stance("back to", position, front, anchor) if turned else _stance("looking at", position, -front, anchor)


def _stance(
    kind: str, position: np.ndarray, heading: np.ndarray, anchor: Anchor | None = None, eyes: float = _STANDING
) -> Stance:
    (x, y), (dx, dy) = position.round(3).tolist(), (heading.round(4) + 0.0).tolist()
    return Stance(kind, Viewpoint((x, y, eyes), (dx, dy, 0.0)), anchor)
