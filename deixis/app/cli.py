"""The `deixis` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from deixis.app import annotation_commands, dataset_commands, printing
from deixis.app.note_printing import defer_notes, print_notes
from deixis.app.options import Annotations, Budget, Json, Model, Ratio, Reading, Scan, Store, Uniform
from deixis.engine.errors import DeixisError, ModelError, describe_error
from deixis.engine.hints import NO_HINTS
from deixis.engine.places import meant
from deixis.engine.sharing import leading

if TYPE_CHECKING:
    from deixis.engine.answer import Task

app = App(
    name="deixis",
    help="Open a 3D scan, ask about it in plain words, and see the answer in the scene.",
    help_format="markdown",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)


@app.default
def _without_command(path: Annotated[Path | None, Parameter(help="A scan to open in the window.")] = None, /) -> None:
    if path and not meant(path).exists():
        raise DeixisError(f"'{path}' is neither a command nor a scan. See 'deixis --help'.")
    view(path)


@app.command
def view(
    path: Annotated[
        Path | None, Parameter(help="The scan or data set to open. Without one, the demo flat opens.")
    ] = None,
    *,
    ask: Annotated[str | None, Parameter(help="Ask this as soon as the scan is ready.")] = None,
    run: Annotated[
        list[Path] | None,
        Parameter(help="A run whose failures to show. Given twice, the later is compared with the earlier."),
    ] = None,
    annotate: Annotated[bool, Parameter(help="Begin in the Annotate workspace.")] = False,
    annotations: Annotations = None,
    store: Store = None,
    screenshot: Annotated[
        Path | None, Parameter(help="Save the window as a PNG once it has settled, and exit.")
    ] = None,
    hints: Reading = NO_HINTS,
) -> None:
    """Open the window.

    Example: `deixis view scans/lounge --ask "the sofa"`
    """
    from deixis.app.launch import launch

    launch(path, ask, screenshot, run or [], annotations, annotate=annotate, store=store, hints=hints)


@app.command
def info(scene: Scan, *, hints: Reading = NO_HINTS, json: Json = False) -> None:
    """Say what was read from a scan.

    Example: `deixis info scans/lounge`
    """
    from deixis.engine.scene.opening import open_scene

    with defer_notes() as printed_notes:
        with printing.progress() as report:
            summary = open_scene(scene, report, hints=hints).summary()
        printing.summary(summary, json)
        if not json:
            printed_notes += summary["notes"]


@app.command
def frames(
    scene: Scan,
    *,
    budget: Budget = 32,
    coverage: Ratio = None,
    uniform: Uniform = False,
    hints: Reading = NO_HINTS,
    json: Json = False,
) -> None:
    """Choose the frames that cover a scan best.

    Example: `deixis frames scans/lounge --max 16 --coverage 0.9`
    """
    from deixis.engine.scene.opening import open_scene
    from deixis.engine.scene.selection import Coverage, Sampling

    sampling = Sampling(budget, coverage, uniform)
    with printing.progress() as report:
        opened = open_scene(scene, report, hints=hints)
        if not opened.frames:
            raise DeixisError(f"{scene} has no frames to choose from.")
        selection = Coverage.of(opened, report).select(sampling)
    printing.selection(opened, selection, json)


@app.command
def prepare(scenes: list[Path], /, *, hints: Reading = NO_HINTS) -> None:
    """Download the models and do all the slow work for some scans, so that they can be asked about offline.

    Example: `deixis prepare scans/lounge scans/kitchen`
    """
    import deixis
    from deixis.engine.models import Models
    from deixis.engine.session import Session

    models = Models()
    for scene in scenes:
        with printing.progress() as report:
            session = Session(deixis.open(scene, hints=hints, progress=report).scene, report=report, models=models)
            session.prepare()
        printing.line(f"{scene}: ready, with {len(session.objects())} objects")


@app.command
def objects(scene: Scan, *, store: Store = None, hints: Reading = NO_HINTS, json: Json = False) -> None:
    """List a scan's objects, surest first.

    Example: `deixis objects scans/lounge --json`
    """
    import deixis

    with printing.progress() as report:
        found = deixis.open(scene, hints=hints, store=store, progress=report).objects()
    printing.objects(found, json)


@app.command
def ask(
    scene: Scan,
    /,
    *texts: Annotated[str, Parameter(help="Things to find, questions, or requests to describe.")],
    file: Annotated[Path | None, Parameter(name="--from", help="A UTF-8 file of texts, one a line.")] = None,
    model: Model = None,
    task: Annotated[Literal["ground", "question", "caption"] | None, Parameter(help="Guessed if not given.")] = None,
    budget: Budget = 32,
    coverage: Ratio = None,
    uniform: Uniform = False,
    save: Annotated[
        Path | None, Parameter(help="A new .glb or .ply file for the scan with the answers' boxes.")
    ] = None,
    store: Store = None,
    hints: Reading = NO_HINTS,
    json: Json = False,
) -> None:
    """Find things in a scan, answer questions about it, or describe its objects.

    Example: `deixis ask scans/lounge "the sofa" "what colour is the carpet?"`
    """
    gc.set_threshold(100_000)  # Imports make a million objects that last, and searching them takes half a second.
    import deixis
    from deixis.engine.scene.saving import FOR_VIEWERS, check_name
    from deixis.engine.session import checked_task

    for text in texts:
        checked_task(text, task, model)
    asked = [*texts, *(_read_queries(file, task, model) if file else ())]
    if not asked:
        raise DeixisError(f'There is nothing to ask. Give a text, as in: deixis ask {scene} "the sofa"')
    if save:
        check_name(save.expanduser(), FOR_VIEWERS)
    with printing.progress() as report:
        sampling = deixis.Sampling(budget, coverage, uniform)
        session = deixis.open(scene, hints=hints, sampling=sampling, store=store, progress=report)
        answers = []
        for text in asked:
            answers.append(session.ask(text, task=task, model=model))
            report.clear()
            printing.answer(answers[-1], json)
    if save:
        session.save(save, answers)


def _read_queries(path: Path, task: Task | None, model: str | None) -> list[str]:
    """Return the lines of `path` that are not blank. If one cannot be asked, the error names its number."""
    from deixis.engine.grounding.normalization import normalize_text
    from deixis.engine.scene.readers.tables import stream_lines
    from deixis.engine.session import checked_task

    queries = []
    for line_number, line in stream_lines(path):
        if normalize_text(line).text:
            try:
                checked_task(line.strip(), task, model)
            except ModelError:
                raise
            except DeixisError as error:
                raise DeixisError(f"{path}, line {line_number}: {error}") from error
            queries.append(line.strip())
    return queries


@app.command
def convert(
    scene: Scan,
    out: Annotated[Path, Parameter(help="The file to create.")],
    *,
    store: Store = None,
    hints: Reading = NO_HINTS,
) -> None:
    """Write a scan as one .h5 file with its frames, or as .glb or .ply for other viewers.

    Example: `deixis convert scans/lounge lounge.h5`
    """
    import deixis
    from deixis.engine.scene.saving import check_name

    check_name(out.expanduser())
    with printing.progress() as report:
        deixis.open(scene, hints=hints, store=store, progress=report).save(out)


@app.command
def graph(scene: Scan, *, store: Store = None, hints: Reading = NO_HINTS, json: Json = False) -> None:
    """List how a scan's objects stand to each other: on, next to, between, bigger than and so on.

    Example: `deixis graph demo --json`
    """
    import deixis

    with printing.progress() as report:
        session = deixis.open(scene, hints=hints, store=store, progress=report)
        relations = session.graph()
    printing.graph(relations, session.objects(), json)


app.command(dataset_commands.synth)
app.command(dataset_commands.evaluate, name="eval")
app.command(dataset_commands.score)
app.command(dataset_commands.train)
app.command(annotation_commands.check)
app.command(annotation_commands.merge)
app.command(annotation_commands.export)


@app.command
def doctor(*, json: Json = False) -> None:
    """Say what is missing: system libraries, OpenGL, a GPU, models.

    Example: `deixis doctor`
    """
    from deixis.app.doctor import examine

    findings = examine()
    printing.findings(findings, json)
    if any(finding.state == "missing" for finding in findings):
        sys.exit(1)


def _skip_final_collection() -> None:
    """Save the half second that collecting torch's objects takes at exit.

    Not once transformers or an optimizer has imported triton, whose bindings report uncollected objects as leaks.
    """
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run the command line. A user's mistake is one message and a non-zero exit."""
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be in a script that the terminal lacks.
    if not leading():  # Under torchrun, one process speaks for all.
        sys.stdout = io.StringIO()
    try:
        with print_notes():
            app(sys.argv[1:])
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C ends the shutdown at once, without a traceback.
        print("deixis: Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if (message := describe_error(error)) is None:
            raise
        try:
            sys.stdout.flush()
        except OSError:  # The interpreter would report the same failure again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"deixis: {printing.printable(message)}")
