"""Opening a collection, and joining the workspace's parts to each other, to its files and to the adviser."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QMenu

from deixis.annotate import merging
from deixis.annotate.checks.ledger import Ledger
from deixis.annotate.collection import Collection, Filter
from deixis.annotate.exporting import FORMATS, export, format_export_summary
from deixis.annotate.location import set_store_location
from deixis.app.window.annotate.commands import Commands
from deixis.app.window.annotate.description_panel import DescriptionPanel
from deixis.app.window.annotate.desk import Desk
from deixis.app.window.annotate.queue_panel import QueuePanel
from deixis.app.window.annotate.regions import Regions
from deixis.app.window.annotate.stage import Stage
from deixis.app.window.background import Background
from deixis.app.window.files import ANNOTATIONS
from deixis.app.window.widgets import Notice
from deixis.app.workers import messages as m
from deixis.app.workers.process import Died, Worker
from deixis.engine.answer import Answer
from deixis.engine.errors import DeixisError
from deixis.engine.notes import emit_note
from deixis.engine.progress import Progress
from deixis.engine.scene.graph import Viewpoint
from deixis.engine.scene.readers import scan_name

if TYPE_CHECKING:
    from deixis.app.window.main_window import MainWindow

ADVISER = "deixis.app.workers.adviser"


class Annotate(QObject):
    loaded = Signal()
    _from_adviser = Signal(int, object)
    desk: Desk
    stage: Stage
    queue: QueuePanel
    words: DescriptionPanel
    regions: Regions

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.window, self.menu = window, QMenu("&Annotate", window)
        self.commands, self.trouble = Commands(self, self.menu), Notice("Save elsewhere…")
        self.active = self.loading = self.checking = False
        self._source: tuple[Path, Path | None] | None = None
        self._adviser: Worker | None = None
        self._jobs, self._advising, self._advised = itertools.count(1), 0, ""
        self._background = Background(self, self._on_error)
        self._from_adviser.connect(self._on_adviser, Qt.ConnectionType.QueuedConnection)
        self.trouble.button.clicked.connect(self.choose_store)
        window.view.canvas.installEventFilter(self.commands)
        self._migrate_store_locations()

    @property
    def is_loaded(self) -> bool:
        return self._source is not None

    @property
    def unsaved(self) -> bool:
        return self.is_loaded and bool(self.desk.unsaved)

    def has(self, scan: Path | None) -> bool:
        return self.is_loaded and scan in self.desk.collection.sites.paths.values()

    def load(
        self,
        path: Path,
        annotations: Path | None = None,
        store: Path | None = None,
        then: Callable[[], object] | None = None,
    ) -> None:
        """A data set or one scan. What is shown stays until that has worked."""
        if not self._check_saved():
            return

        def work() -> tuple[Collection, Ledger]:
            collection = Collection(path, annotations, store)
            return collection, Ledger(collection)

        self.loading = True
        self.window.status.show_progress(Progress("Reading the descriptions"), cancellable=False)
        self._background.run(work, partial(self._on_loaded, path, then))

    def set_active(self, active: bool) -> None:
        self.active = active and self.is_loaded
        for action in (self.menu.menuAction(), *self.commands.actions):
            action.setVisible(self.active)
        if self.is_loaded:
            self.stage.set_active(self.active)
            self.regions.select(None)
            self.focus_queue()
            self._advise()

    def focus_queue(self) -> None:
        if self.active:
            self.queue.table.setFocus()

    def check(self, *, with_model: bool = False) -> None:
        """In the background. The list is sorted anew when it is done."""
        assert self._source
        model = self.window.state.model if self.window.state.model not in ("spatial", "appearance") else None
        self.checking = True
        self._send(
            m.Check(*self._source, self.desk.collection.store.path, (model or "synformer3d") if with_model else None)
        )

    def keep(self, answer: Answer, pose: np.ndarray | None) -> None:
        """Make an answer about the scene on the screen into a description."""
        scene, path, desk = self.window.state.scene, self.window.backend.path, self.desk
        if not (scene and path):
            return
        name = scan_name(path)
        sided = pose is not None and any(word in answer.text.lower() for word in ("left", "right"))
        viewpoint = Viewpoint.of(scene.source_from_scene @ pose) if sided and pose is not None else None
        found = answer.transformed(scene.source_from_scene)
        desk.do(lambda: desk.show(desk.editor.add_answer(name, found, viewpoint, proposed=not scene.objects)))

    def show_case(self, names: list[str]) -> None:
        """Go to the first description that has one of these ids."""
        for number in list(self.desk.collection.numbers(names).values())[:1]:
            self.desk.show(number)

    def choose_texts(self) -> None:
        if self._source and (path := self.window.files.existing("Open descriptions", *ANNOTATIONS)):
            self.load(self._source[0], path)

    def choose_store(self) -> None:
        if target := self.window.files.target("Save the edits elsewhere", {"File of edits": ".sqlite"}):
            self.save_elsewhere(target.path)

    def save_elsewhere(self, path: Path) -> None:
        try:
            self.desk.collection.save_elsewhere(path)
        except DeixisError as error:
            self.window.notice.say(str(error))
            return
        self.desk.retry()
        self.desk.remarked.emit(f"The edits are now saved in {path}")

    def choose_export(self) -> None:
        if target := self.window.files.target("Export the listed descriptions", FORMATS):
            self.export(*target)

    def export(self, path: Path, format_name: str) -> None:
        """Write the rows that are listed, except those that were rejected after the filter had selected them."""
        if not self._check_saved():
            return
        collection = self.desk.collection
        row_filter = self.desk.filter
        rows = self.desk.rows
        rejected_rows = np.intersect1d(rows, collection.select(Filter("rejected")))
        rejected_rows = np.setdiff1d(rejected_rows, collection.select(row_filter))
        rejected_summary = f" Also left out: {len(rejected_rows):,} rejected." * bool(len(rejected_rows))
        rows = np.setdiff1d(rows, rejected_rows)
        source_rows = rows[rows < len(collection.index)]
        # Another `Collection` may number the added descriptions differently, so their ids are looked up here.
        added_ids = [str(description.id) for description in collection.descriptions(rows[len(source_rows) :])]
        open_collection = self._make_collection_opener()

        def write_file() -> dict:
            reopened = open_collection()
            source_ids = [str(description.id) for description in reopened.descriptions(source_rows)]
            return export(reopened, row_filter, path, format_name, [*source_ids, *added_ids])

        self._background.run(
            write_file,
            lambda outcome: self.window.notice.say(format_export_summary(outcome, path) + rejected_summary),
            writes_file=True,
        )

    def choose_merge(self) -> None:
        if paths := self.window.files.several("Annotators' files", "Edits", ".sqlite"):
            self.merge(paths)

    def merge(self, paths: list[Path]) -> None:
        if not self._check_saved():
            return
        open_collection = self._make_collection_opener()

        def show(outcome: dict) -> None:
            self.desk.collection.refresh()
            agreed = f" They agree on {outcome['agreement']}% of the {outcome['compared']:,} that they share." * bool(
                outcome["compared"]
            )
            self.window.notice.say(
                f"Took {outcome['taken']:,} edits, and left {outcome['conflicts']:,} conflicts.{agreed}"
            )
            self.queue.state.setCurrentIndex(
                self.queue.state.findData("conflicts" if outcome["conflicts"] else "to do")
            )
            self.desk.refilter()
            self.check()

        self._background.run(lambda: merging.merge(open_collection(), paths), show, writes_file=True)

    def stop(self) -> None:
        if self._adviser:
            self._adviser.stop()

    def _check_saved(self) -> bool:
        """Return whether every edit is saved, and tell the user if not."""
        if self.unsaved:
            self.window.notice.say("An edit has not been saved. Save it elsewhere first.")
        return not self.unsaved

    def _make_collection_opener(self) -> Callable[[], Collection]:
        """For a background thread, which must not share the window's `Collection`."""
        assert self._source
        return partial(Collection, *self._source, self.desk.collection.store.path)

    def _migrate_store_locations(self) -> None:
        """Version 1 kept the locations chosen with "Save elsewhere" in the window's settings."""
        settings = self.window.settings
        try:
            for default_path, store_path in cast(dict[str, str], settings.value("stores") or {}).items():
                set_store_location(Path(default_path), Path(store_path))
        except DeixisError as error:
            emit_note(str(error))
        else:
            settings.remove("stores")

    def _on_loaded(self, path: Path, then: Callable[[], object] | None, both: tuple[Collection, Ledger]) -> None:
        if self.is_loaded:
            self.set_active(False)
            self.stage.retire()
            self.desk.deleteLater()
        window, commands = self.window, self.commands
        self.desk = desk = Desk(*both)
        self._source, self.loading, self.stage = (path, desk.collection.source), False, Stage(window, desk)
        buttons: dict[str, Callable[[], object]] = {
            "Accept": partial(commands.judge, "accepted"),
            "Reject": partial(commands.judge, "rejected"),
            "Flag": commands.flag,
            "Skip": commands.skip,
        }
        self.queue, self.words = QueuePanel(desk), DescriptionPanel(desk, buttons)
        self.regions = Regions(window, desk, self.stage, self.words)
        self.queue.table.installEventFilter(commands)
        self.queue.add.clicked.connect(lambda: commands.add())
        for name, button in self.words.buttons.items():
            button.setToolTip(f"In the list or the view, press {commands.key_of(name)}")
        self.words.left.connect(self.focus_queue)
        self.regions.panel.left.connect(self.focus_queue)
        desk.remarked.connect(window.backend.noticed)
        desk.moved.connect(self._advise)
        self.stage.arrived.connect(self._advise)
        desk.saving_changed.connect(
            lambda: self.trouble.say(desk.problem and f"Your last edit is not saved. {desk.problem}")
        )
        window.status.show_progress(None)
        desk.refilter()
        self.loaded.emit()
        self.check()
        if then:
            then()

    def _on_error(self, message: str) -> None:
        self.loading = False
        self.window.status.show_progress(None)
        self.window.notice.say(message)

    def _advise(self) -> None:
        """Ask the model about a text whose words are not all linked."""
        desk, self._advising = self.desk, 0
        one = desk.description
        if (
            self.active
            and one
            and one.text
            and desk.collection.sites.at_hand(one.scene)
            and (not one.phrases or desk.suggestions)
        ):
            with suppress(DeixisError):
                self._advised, self._advising = one.text, self._send(m.Advise(desk.collection.site(one.scene), one))

    def _send(self, message: m.Check | m.Advise) -> int:
        if self._adviser is None:
            self._adviser = Worker(ADVISER)
            self._adviser.listen(self._from_adviser.emit)
        self._adviser.send(job := next(self._jobs), message)
        return job

    def _on_adviser(self, job: int, message: object) -> None:
        desk = self.desk
        match message:
            case list() if job == self._advising and desk.description and desk.description.text == self._advised:
                desk.advice = message
                desk.recheck()
            case Progress(label, done, total):
                self.queue.count.setText(f"{label}: {done:,} of {total:,} scenes" if total else f"{label}…")
            case m.Idle() | Died():
                self._adviser, self.checking = None if isinstance(message, Died) else self._adviser, False
                if (
                    problem := "The checks stopped, perhaps for lack of memory."
                    if isinstance(message, Died)
                    else message.problem
                ):
                    self.window.notice.say(problem)
                desk.reload_risks()
