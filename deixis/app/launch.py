"""Starting the window. The reader is started first, so that it opens the scan while Qt loads."""

import gc
from pathlib import Path

from deixis.app import system
from deixis.app.workers.messages import Open
from deixis.app.workers.process import Worker
from deixis.engine.errors import DeixisError
from deixis.engine.files import check_absent
from deixis.engine.hints import Hints
from deixis.engine.places import DEMO, meant

READER = "deixis.app.workers.reader"


def launch(
    path: Path | None,
    ask: str | None,
    screenshot: Path | None,
    runs: list[Path],
    annotations: Path | None,
    *,
    annotate: bool,
    store: Path | None,
    hints: Hints,
) -> None:
    """Run the window until it is closed or, for a screenshot, has settled."""
    if len(runs) > 2 or (annotations and not (runs or annotate)):
        raise DeixisError(
            "Give --run once, or twice to compare two runs. --annotations goes with it or with --annotate."
        )
    if (store and not annotate) or (annotate and (runs or ask)):
        raise DeixisError("--store goes with --annotate, which goes with neither --run nor --ask.")
    if hints and (runs or annotate):
        raise DeixisError("--intrinsics, --depth-scale, --units and --up go with neither --run nor --annotate.")
    if screenshot and (screenshot.suffix.lower() != ".png" or not screenshot.parent.is_dir()):
        raise DeixisError(f"The screenshot must be a .png file in a folder that exists, unlike {screenshot}.")
    if screenshot:
        check_absent(screenshot)
    system.check_window_can_open()
    reader = Worker(READER)
    if not (runs or annotate):
        reader.send(1, Open(meant(path or DEMO).absolute(), hints))
    gc.disable()  # Imports make only objects that last, which need not be searched for garbage, now or later.
    from deixis.app.window.application import run

    gc.freeze()
    gc.enable()
    run(
        reader,
        ask,
        screenshot,
        (runs, path, annotations) if runs else None,
        (path or DEMO, annotations, store) if annotate else None,
    )
