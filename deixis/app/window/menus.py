"""The menu bar, which is also the one list of shortcuts."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, get_args

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from deixis.app.window.shortcuts import Shortcuts
from deixis.app.window.theme import Theme

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow


def build_menus(window: MainWindow) -> list[QAction]:
    """Fill the menu bar. Returns the actions that need a scene. Plain keys never fire while a field has the focus."""
    bar, view = window.menuBar(), window.view
    need_scene: list[QAction] = []

    def add(menu: QMenu, text: str, keys: str, do: Callable[[], object], always: bool = False) -> QAction:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: do())
        if not always:
            need_scene.append(action)
        return action

    file = bar.addMenu("&File")
    add(file, "&Open folder…", "Ctrl+O", window.choose_folder, always=True)
    add(file, "Open &file…", "Ctrl+Shift+O", window.choose_file, always=True)
    file.addMenu(window.recent_menu)
    add(file, "Open the &demo", "", window.open_demo, always=True)
    add(file, "&How to read this scan…", "", window.ask_for_hints)
    file.addSeparator()
    add(file, "Open a r&un…", "Ctrl+R", window.workspaces.choose_run, always=True)
    add(file, "Open a run with its &annotations…", "", partial(window.workspaces.choose_run, True), always=True)
    add(file, "&Train a model…", "Ctrl+T", window.show_training, always=True)
    file.addSeparator()
    add(file, "&Save as one file…", "Ctrl+S", window.save_scene)
    add(file, "&Export for other viewers…", "Ctrl+Shift+E", window.export_scene)
    add(file, "Save &picture…", "Ctrl+Shift+S", window.save_picture)
    file.addSeparator()
    add(file, "&Quit", "Ctrl+Q", window.close, always=True)

    scene = bar.addMenu("&Scene")
    add(scene, "&Ask", "Ctrl+L", window.focus_question)
    add(scene, "&Stop answering, or clear the selection", "Esc", window.escape)
    add(scene, "&Keep the answer as an annotation", "Ctrl+E", window.workspaces.annotate_answer)
    add(scene, "&Describe every object", "Ctrl+Shift+D", window.backend.describe_all)
    add(scene, "Stand somew&here, or stop", "Ctrl+Shift+H", view.standing.click)
    add(scene, "&Next frame", "]", partial(window.strip.step, 1))
    add(scene, "&Previous frame", "[", partial(window.strip.step, -1))

    look = bar.addMenu("&View")
    add(look, "&Whole scene", "Home", view.reset_camera)
    add(look, "&Close up on the selection", "F", view.frame_highlight)
    for text, key, yaw, pitch in (("&top", "1", 90, -90), ("&front", "2", 90, 0), ("&side", "3", 180, 0)):
        add(look, f"From the {text}", key, partial(view.turn_camera, math.radians(yaw), math.radians(pitch)))
    look.addSeparator()
    add(
        look,
        "Next c&olouring",
        "C",
        lambda: view.mode.setCurrentIndex((view.mode.currentIndex() + 1) % view.mode.count()),
    )
    add(look, "Show or hide all &boxes", "B", view.all_boxes.toggle)
    add(look, "&Larger points", "+", partial(view.scale_points, 1.25))
    add(look, "S&maller points", "-", partial(view.scale_points, 0.8))
    look.addSeparator()
    themes, group = look.addMenu("T&heme"), QActionGroup(window)
    for theme in get_args(Theme):
        action = add(themes, theme.capitalize(), "", partial(window.set_theme, theme), always=True)
        action.setCheckable(True)
        action.setChecked(theme == window.theme)
        group.addAction(action)
    for dock in window.docks:
        look.addAction(dock.toggleViewAction())
        need_scene.append(dock.toggleViewAction())
    add(look, "&Present, or stop presenting", "F11", window.presentation.toggle)
    add(look, "&Reset the layout", "", window.reset_layout)

    bar.addMenu(window.annotate.menu)
    bar.addMenu(window.workspaces.menu)
    add(bar.addMenu("&Help"), "&Shortcuts", "F1", lambda: Shortcuts(window).open(), always=True)
    return need_scene
