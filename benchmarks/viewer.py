"""Orbiting and refining large clouds, beside Open3D's viewer and vispy's Markers. Needs a display.

python benchmarks/viewer.py [POINTS ...]
"""

import sys
import time

import numpy as np
from common import Driver, apart, median_seconds, room_cloud, row, scratch, write_ply

SIZE = 1280, 720


def ours(count: int) -> None:
    from deixis.engine.scene import Box

    with scratch() as folder:
        write_ply(folder / "room.ply", *room_cloud(count))
        driver = Driver()
        driver.backend.prepare = lambda: None  # The viewer alone, as the others are.
        canvas, state = driver.canvas, driver.state
        canvas.setFixedSize(*SIZE)
        driver.window.open(folder / "room.ply")
        row(
            "Deixis: open the file and show points",
            f"{driver.wait(lambda: canvas.picture and canvas.picture.points):.2f} s",
        )
        driver.wait(lambda: canvas.settled and not driver.backend.reading)

        started, shown = time.perf_counter(), []
        canvas.painted.connect(shown.append)

        def orbit() -> bool:
            if time.perf_counter() - orbit.moved > 0.008:  # As often as a mouse reports.
                orbit.moved = time.perf_counter()
                canvas.move_camera(canvas.view.camera.turned_to(orbit.moved - started, canvas.view.camera.pitch))
            return time.perf_counter() - started > 4

        orbit.moved = 0.0
        seconds = driver.wait(orbit)
        counts = {id(picture): picture.points for picture in shown}.values()
        row("Deixis: orbiting", f"{len(counts) / seconds:.0f} frames/s, at least {min(counts):,} points")

        def refine() -> None:
            canvas.move_camera(canvas.view.camera.turned_to(canvas.view.camera.yaw + 0.1, canvas.view.camera.pitch))
            driver.wait(lambda: canvas.settled)

        row("Deixis: from the last move to every point", f"{median_seconds(refine):.2f} s")

        def highlight() -> None:
            started = time.perf_counter()
            state.select(Box(np.array([started % 1, 0, 0.5]), np.ones(3)))
            driver.wait(lambda: driver.painted[0] > started)

        row("Deixis: a box on the screen", f"{median_seconds(highlight) * 1000:.0f} ms")
        row("Deixis: longest stall of the window's thread", f"{driver.longest_stall * 1000:.0f} ms")
        driver.window.close()


def open3d(count: int) -> None:
    import open3d as o3d

    with scratch() as folder:
        write_ply(folder / "room.ply", *room_cloud(count))
        started = time.perf_counter()
        cloud = o3d.io.read_point_cloud(str(folder / "room.ply"))
    window = o3d.visualization.Visualizer()
    window.create_window(width=SIZE[0], height=SIZE[1])
    window.add_geometry(cloud)
    window.get_render_option().point_size = 1  # Its fastest; the default is 5.

    def frame() -> None:
        window.get_view_control().rotate(10, 0)
        window.update_renderer()
        window.poll_events()

    frame()
    row("Open3D's viewer: open the file and show points", f"{time.perf_counter() - started:.2f} s")
    row("Open3D's viewer: one frame", f"{median_seconds(frame):.2f} s")


def markers(count: int) -> None:
    from vispy import scene

    points, colors = room_cloud(count)
    canvas = scene.SceneCanvas(size=SIZE, app="pyside6", show=True)
    view = canvas.central_widget.add_view(camera="turntable")
    view.add(scene.visuals.Markers(pos=points, face_color=colors / 255, size=1, edge_width=0))
    view.camera.set_range()
    canvas.render()
    row("vispy's Markers: one frame", f"{median_seconds(canvas.render, runs=3):.2f} s")


if __name__ == "__main__":
    for points in map(int, sys.argv[1:] or (1_000_000, 10_000_000)):
        row(f"**{points:,} points at {SIZE[0]}x{SIZE[1]}**", "")
        for contender in (ours, open3d, markers):
            apart(contender, points)
