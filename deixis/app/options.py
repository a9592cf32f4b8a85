"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from deixis.engine.hints import Hints

Scan = Annotated[
    Path,
    Parameter(help="A scan's folder, a file of points or faces, a .sens, .boxes.json, .h5 or .house file, or demo."),
]
Reading = Annotated[Hints, Parameter(name="*", group="Reading the scan")]
Json = Annotated[bool, Parameter(help="Print only JSON, one object a line.")]
Budget = Annotated[int, Parameter(name="--max", help="The most frames to choose.")]
Ratio = Annotated[float | None, Parameter(help="Stop choosing frames once this share of the scene (0-1) is covered.")]
Uniform = Annotated[bool, Parameter(help="Space the frames evenly in time instead of maximising coverage.")]
Model = Annotated[
    str | None,
    Parameter(help="auto (the default), synformer3d, video3d, spatial, appearance, or a folder or hub name."),
]
Annotations = Annotated[
    Path | None, Parameter(help="The benchmark's file: the cases to expect, or the texts to annotate.")
]
Store = Annotated[Path | None, Parameter(help="The file of edits, in place of the data set's annotations.sqlite.")]
OnlyTask = Annotated[
    Literal["ground", "question", "caption"] | None,
    Parameter(help="Only this task. As captions, ScanRefer is Scan2Cap."),
]
OnlySplit = Annotated[
    str | None,
    Parameter(help="Only this split, or all. By default, the test split of Nr3D and Sr3D, and all of any other file."),
]
