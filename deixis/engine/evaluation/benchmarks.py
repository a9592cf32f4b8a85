"""Readers of the benchmarks' annotation files, as published, and of our descriptions as cases.

A file's format is detected from its suffix and its fields.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from deixis.engine.answer import TASKS, Task
from deixis.engine.errors import ScanError
from deixis.engine.evaluation import splits, video3d_files
from deixis.engine.evaluation.case import Case
from deixis.engine.evaluation.records import at_line, json_lines, json_value, read_csv_rows, typed
from deixis.engine.scene.description import VERSION, Description, Id

LABEL_TABLE = "scannetv2-labels.combined.tsv"
CSV_SUFFIXES = (".csv", ".tsv")
_SCANREFER_CLASS_IDS = {*range(1, 13), 14, 16, 24, 28, 33, 34, 36}
_OTHER_CLASS_ID = 39
_VIEW_WORDS = frozenset("front behind back right left facing leftmost rightmost looking across".split())
_SQA3D_FILE_NAMES = ("questions", "sqa_annotations")
_SQA3D_SUBSETS = ("what", "is", "how", "can", "which")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_NonEmpty = Annotated[str, Meta(min_length=1)]


class BenchmarkRow(NamedTuple):
    case: Case
    fields: dict[str, Any]
    """The row as the file has it."""
    is_scored: bool = True
    """False for an Nr3D or Sr3D row that does not mention its target's class, which the papers exclude."""


class BenchmarkFile(NamedTuple):
    format_name: str
    rows: Iterable[BenchmarkRow]


class _ScanReferRow(Struct):
    scene_id: str
    object_id: Id
    object_name: str
    ann_id: Id
    description: str
    eval_type: str = ""
    case_id: str = ""
    """Our exports add it, in each format that has it, where a row's other fields would give another id."""


class _Multi3DReferRow(Struct):
    scene_id: str
    ann_id: Id
    description: str
    object_ids: list[Id]
    eval_type: str
    case_id: str = ""


class _ReferIt3DRow(Struct):
    scan_id: _NonEmpty
    target_id: int
    utterance: str
    stimulus_id: str
    dataset: str = ""
    tokens: str = ""
    mentions_target_class: str = ""
    anchor_ids: str = ""
    coarse_reference_type: str = ""
    split: str = ""
    is_train: str = ""
    case_id: str = ""

    def __post_init__(self) -> None:
        for column in ("mentions_target_class", "is_train"):
            if (cell := getattr(self, column)) and cell.lower() not in _BOOLEANS:
                raise ValueError(f"{column} is '{cell[:40]}', but must be True or False")


class _ScanQaRow(Struct):
    scene_id: str
    question_id: str
    question: str
    answers: Annotated[list[str], Meta(min_length=1)]
    object_ids: list[Id] = []


class _Sqa3DQuestion(Struct):
    scene_id: str
    question_id: Id
    situation: str
    question: str


class _Sqa3DAnswer(Struct):
    answer: str


class _Sqa3DAnnotation(Struct):
    question_id: Id
    answers: list[_Sqa3DAnswer]


class _LabelRow(Struct):
    raw_category: str
    nyu40id: Annotated[str, Meta(pattern=r"^\d{0,9}$")]


def read_cases(
    path: Path, dataset: Path | None = None, task: Task | None = None, split: str | None = None
) -> list[Case]:
    """Return the cases of `path`, or only those of `task` and `split`. With `task` caption, ScanRefer is Scan2Cap."""
    split = None if split == splits.ALL else splits.normalize_split(split)
    if path.suffix.lower() == ".jsonl":
        all_cases = list(_read_description_cases(path))
    else:
        format_name, rows = read_benchmark(path, dataset)
        all_cases = [row.case for row in rows if row.is_scored]
        if format_name == "scanrefer" and task == "caption":
            all_cases = list(_group_captions("scan2cap", ((c.scene, c.targets[0], c.text, None) for c in all_cases)))
    splits.report_unknown_splits(path, (case.split for case in all_cases))
    cases = [case for case in all_cases if task in (None, TASKS[case.protocol]) and split in (None, case.split)]
    if not cases:
        message = f"{path} has no cases" + (f" of the task '{task}'" if task else "")
        if split:
            split_names = ", ".join(sorted({case.split for case in all_cases if case.split})) or "none"
            message += f" in the split '{split}'. Its splits: {split_names}"
        raise ScanError(f"{message}.")
    case_id, count = Counter(case.id for case in cases).most_common(1)[0]
    if count > 1:
        raise ScanError(f"{path} has {count} cases with the id {case_id}.")
    return cases


def get_default_split(cases: Sequence[Case]) -> str | None:
    """Return `test` for Nr3D or Sr3D `cases` that mix it with other splits, and otherwise None, for all cases."""
    case_splits = {case.split for case in cases}
    is_mixed = splits.TEST in case_splits and len(case_splits) > 1
    return splits.TEST if is_mixed and cases[0].benchmark in splits.REFERIT3D_BENCHMARKS else None


def list_source_files(path: Path, dataset: Path | None = None) -> list[Path]:
    """Return `path` and every other existing file that its descriptions depend on, for use in a cache key."""
    if path.suffix.lower() in CSV_SUFFIXES:
        other_paths = [splits.find_validation_list(_list_directories(path, dataset))]
    else:
        other_paths = [_get_sqa3d_partner(path, has_questions) for has_questions in (True, False)]
    return [path, *(other_path for other_path in other_paths if other_path)]


def read_benchmark(path: Path, dataset: Path | None = None) -> BenchmarkFile:
    """Read a benchmark's CSV or JSON file. ScanNet's tables are looked up beside `path`, then in `dataset`."""
    if path.suffix.lower() in CSV_SUFFIXES:
        return BenchmarkFile("nr3d", _read_referit3d(path, dataset))
    return parse_benchmark_json(path, json_value(path), dataset)


def parse_benchmark_json(path: Path, content: Any, dataset: Path | None) -> BenchmarkFile:
    """Parse `content`, the decoded JSON of `path`."""
    if isinstance(content, dict) and {"questions", "annotations"} & content.keys():
        return BenchmarkFile("sqa3d", _parse_sqa3d(path, content))
    keys = get_first_row_keys(content)
    if "conversations" in keys:
        format_name = "video3d"
        cases: Iterable[Case] = map(video3d_files.case_of_row, typed(path, content, list[video3d_files.Row]))
    elif "question" in keys or {"question_id", "answers"} <= keys:
        if "answers" not in keys:
            raise ScanError(f"{path} has no answers. Those of ScanQA's test splits are withheld.")
        format_name = "scanqa"
        cases = map(_make_scanqa_case, typed(path, content, list[_ScanQaRow]))
    elif "object_ids" in keys:
        format_name = "multi3drefer"
        cases = map(_make_multi3drefer_case, typed(path, content, list[_Multi3DReferRow]))
    elif "object_id" in keys:
        format_name = "scanrefer"
        cases = _make_scanrefer_cases(typed(path, content, list[_ScanReferRow]), _list_directories(path, dataset))
    else:
        raise ScanError(f"{path} is not ScanRefer, Multi3DRefer, ScanQA, SQA3D or Video-3D LLM's processed JSON.")
    return BenchmarkFile(format_name, map(BenchmarkRow, cases, content, strict=True))


def get_first_row_keys(content: Any) -> set[str]:
    """Return the keys of the first object in the JSON array `content`, or none if it is anything else."""
    return set(content[0]) if isinstance(content, list) and content and isinstance(content[0], dict) else set()


def _list_directories(path: Path, dataset: Path | None) -> list[Path]:
    return [path.parent, dataset] if dataset else [path.parent]


def _make_scanqa_case(row: _ScanQaRow) -> Case:
    targets = _format_ids(row.object_ids)
    return Case(row.question_id, "scanqa", "scanqa", row.scene_id, row.question, targets, answers=tuple(row.answers))


def _make_multi3drefer_case(row: _Multi3DReferRow) -> Case:
    case_id = row.case_id or f"{row.scene_id}|{row.ann_id}"
    targets = _format_ids(row.object_ids)
    return Case(case_id, "multi", "multi3drefer", row.scene_id, row.description, targets, subsets=(row.eval_type,))


def _make_scanrefer_cases(rows: list[_ScanReferRow], directories: list[Path]) -> Iterator[Case]:
    """A target is `unique` if no other target of `rows` in its scene has its class, one of eighteen.

    The classes come from ScanNet's label table. Without it, object names replace them, and the subset names say so.
    """
    table_paths = (directory / LABEL_TABLE for directory in directories)
    table_path = next((path for path in table_paths if path.is_file()), None)
    table_rows = read_csv_rows(table_path, _LabelRow, "nyu40id") if table_path else ()
    class_ids = {row.raw_category: int(row.nyu40id or 0) for row, _ in table_rows}

    def get_scene_and_class(row: _ScanReferRow) -> tuple[str, int | str]:
        name = row.object_name.replace("_", " ")
        if not table_path:
            return row.scene_id, name
        return row.scene_id, class_ids[name] if class_ids.get(name) in _SCANREFER_CLASS_IDS else _OTHER_CLASS_ID

    object_counts = Counter(key for key, _ in {(get_scene_and_class(row), str(row.object_id)) for row in rows})
    subset_suffix = "" if table_path else " by name"
    for row in rows:
        is_unique = object_counts[get_scene_and_class(row)] == 1
        subset = row.eval_type or ("unique" if is_unique else "multiple") + subset_suffix
        case_id = row.case_id or f"{row.scene_id}|{row.object_id}|{row.ann_id}"
        targets = (str(row.object_id),)
        yield Case(case_id, "single", "scanrefer", row.scene_id, row.description, targets, subsets=(subset,))


def _group_captions(benchmark: str, captions: Iterable[tuple[str, str, str, str | None]]) -> Iterator[Case]:
    """Yield one case per object of the (scene, target, text, split) `captions`, with its texts as references."""
    references = defaultdict(list)
    split_names: dict[tuple[str, str, str | None], str | None] = {}
    for scene, target, text, split_name in captions:
        split = splits.normalize_split(split_name)
        split_names.setdefault((scene, target, split), split_name)
        references[scene, target, split].append(text)
    for (scene, target, split), texts in references.items():
        yield Case(
            f"{scene}|{target}",
            "caption",
            benchmark,
            scene,
            f"Describe object {target}.",
            (target,),
            answers=tuple(texts),
            subsets=tuple(filter(None, [split_names[scene, target, split]])),
            split=split,
        )


def _read_referit3d(path: Path, dataset: Path | None) -> Iterator[BenchmarkRow]:
    validation_rooms = splits.read_validation_rooms(_list_directories(path, dataset))
    row_counts: Counter[str] = Counter()
    for row, fields in read_csv_rows(path, _ReferIt3DRow, "stimulus_id"):
        target_key = f"{row.scan_id}|{row.target_id}"
        case_id = row.case_id or f"{target_key}|{row_counts[target_key]}"
        row_counts[target_key] += 1
        split = splits.normalize_split(row.split)
        if not split and row.is_train:
            split = splits.TRAIN if _BOOLEANS[row.is_train.lower()] else splits.TEST
        case = Case(
            case_id,
            "single",
            row.dataset.lower() or ("sr3d" if row.anchor_ids else "nr3d"),
            row.scan_id,
            row.utterance,
            (str(row.target_id),),
            subsets=tuple(_list_referit3d_subsets(row)),
            anchors=tuple(re.findall(r"\d+", row.anchor_ids)),
            split=split or splits.infer_referit3d_split(row.scan_id, validation_rooms),
        )
        yield BenchmarkRow(case, fields, is_scored=_BOOLEANS.get(row.mentions_target_class.lower(), True))


def _list_referit3d_subsets(row: _ReferIt3DRow) -> Iterator[str]:
    if same_class_count := re.search(r"-(\d{1,9})-\d+(?:-\d+)*$", row.stimulus_id):
        yield "easy" if int(same_class_count[1]) <= 2 else "hard"
    words = re.findall(r"""['"]([^\s'"]+)['"]""", row.tokens) or re.findall(r"\w+", row.utterance.lower())
    yield "view-dependent" if _VIEW_WORDS.intersection(words) else "view-independent"
    if row.coarse_reference_type:
        yield row.coarse_reference_type


def _get_sqa3d_partner(path: Path, has_questions: bool) -> Path | None:
    """Return the other file of the SQA3D pair, if it exists."""
    own_name, other_name = _SQA3D_FILE_NAMES if has_questions else _SQA3D_FILE_NAMES[::-1]
    other_path = path.with_name(path.name.replace(own_name, other_name))
    return other_path if other_path != path and other_path.is_file() else None


def _parse_sqa3d(path: Path, content: dict[str, Any]) -> Iterator[BenchmarkRow]:
    """Join the file of questions and the file of answers. `path` may be either."""
    has_questions = "questions" in content
    other_path = _get_sqa3d_partner(path, has_questions)
    if other_path is None:
        missing_key = "annotations" if has_questions else "questions"
        raise ScanError(f"SQA3D is two files, and the one with its {missing_key} is not beside {path}.")
    content = content | typed(other_path, json_value(other_path), dict[str, Any])
    questions_path, answers_path = (path, other_path) if has_questions else (other_path, path)
    questions = typed(questions_path, content.get("questions"), list[_Sqa3DQuestion])
    annotations = typed(answers_path, content.get("annotations"), list[_Sqa3DAnnotation])
    indices: dict[str, int] = {}
    for index, annotation in enumerate(annotations):
        if annotations[indices.setdefault(str(annotation.question_id), index)].answers != annotation.answers:
            raise ScanError(f"{answers_path} has conflicting annotations of question {annotation.question_id}.")
    for row, fields in zip(questions, content["questions"], strict=True):
        case_id = str(row.question_id)
        if case_id not in indices or not annotations[indices[case_id]].answers:
            raise ScanError(f"{answers_path}: question {case_id} has no answer.")
        answers = tuple(answer.answer for answer in annotations[indices[case_id]].answers)
        subset = next((word for word in _SQA3D_SUBSETS if row.question.lower().startswith(word)), "others")
        text = f"{row.situation} {row.question}"
        case = Case(case_id, "sqa3d", "sqa3d", row.scene_id, text, answers=answers, subsets=(subset,))
        yield BenchmarkRow(case, content["annotations"][indices[case_id]] | fields)


def read_descriptions(path: Path) -> Iterator[Description]:
    return (description for _, description in read_description_lines(path))


def read_description_lines(path: Path) -> Iterator[tuple[str, Description]]:
    """Yield each line that is not blank, with its description."""
    for line_number, line, description in json_lines(path, Description):
        if description.version > VERSION:
            raise at_line(path, line_number, "it was written by a newer Deixis")
        yield line, description


def _read_description_cases(path: Path) -> Iterator[Case]:
    """Template paragraphs and summaries are for pre-training, and are not cases."""
    captions = []
    for description in read_descriptions(path):
        if description.only_for_pretraining:
            continue
        targets = _format_ids(description.targets)
        if description.purpose == "caption":
            captions += [(description.scene, target, description.text, description.split) for target in targets[:1]]
            continue
        subsets = (
            description.split,
            description.style,
            "view-dependent" if description.viewpoint else None,
            "held-out wording" if description.held_out else None,
        )
        anchor_links = (link for link in description.phrases if set(targets).isdisjoint(_format_ids(link.objects)))
        yield Case(
            str(description.id),
            "sqa3d" if description.purpose == "question" else "single" if len(targets) == 1 else "multi",
            "descriptions",
            description.scene,
            description.text,
            targets,
            answers=description.answers,
            subsets=tuple(filter(None, subsets)),
            anchors=tuple(dict.fromkeys(str(object_id) for link in anchor_links for object_id in link.objects)),
            viewpoint=description.viewpoint,
            split=splits.normalize_split(description.split),
        )
    yield from _group_captions("descriptions", captions)


def _format_ids(object_ids: Iterable[Id]) -> tuple[str, ...]:
    return tuple(map(str, object_ids))
