"""The menu that comes with Failures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu

from deixis.annotate.tags import TAGS

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow
    from deixis.app.window.workspaces import Workspaces


def failures_menu(window: MainWindow, workspaces: Workspaces) -> QMenu:
    menu, failures = QMenu("Fai&lures", window), workspaces.failures

    def add(text: str, keys: str, do: Callable[[], object]) -> None:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: do())

    def export(kind: str, suffix: str, write: Callable[[Path], None]) -> None:
        if target := window.files.target(f"Export a {kind.lower()}", {kind: suffix}, replacing=True):
            write(target.path)

    def compare() -> None:
        if run := window.files.existing("The earlier run", "Runs", ".jsonl"):
            failures.compare_with(run)

    def step(by: int) -> None:
        assert failures.review
        failures.review.step(by)

    def tag(name: str) -> None:
        assert failures.card
        failures.card.toggle(name)

    add("&Next case", "Right", partial(step, 1))
    add("&Previous case", "Left", partial(step, -1))
    for name in TAGS:
        add(f"Tag as &{name}", name[0].upper(), partial(tag, name))
    add("&Edit it in Annotate", "E", workspaces.annotate_case)
    menu.addSeparator()
    add("&Compare with an earlier run…", "", compare)
    menu.addSeparator()
    add("Export the listed cases as a &table…", "", partial(export, "Table", ".csv", failures.export_table))
    add("Export this case as a &figure…", "", partial(export, "Figure", ".png", failures.export_figure))
    add("Export the listed cases as a &report…", "", partial(export, "Report", ".html", failures.export_report))
    for action in (menu.menuAction(), *menu.actions()):
        action.setVisible(False)  # Their keys are Explore's until then.
    return menu
