"""A tiny data set of two alike offices, with a failure of every kind."""

import json

OBJECTS = [
    (0, "desk", [0, 0, 0.4, 1.6, 0.8, 0.8]),
    (1, "chair", [0, -1, 0.45, 0.5, 0.5, 0.9]),
    (2, "chair", [3, 2, 0.45, 0.5, 0.5, 0.9]),
    (3, "lamp", [0.5, 0, 1, 0.2, 0.2, 0.4]),
    (4, "trash can", [-2, 0, 0.2, 0.3, 0.3, 0.4]),
]
BOUNDS = {number: bounds for number, _, bounds in OBJECTS}
LOOSE_DESK = [0, 0, 0.4, 3.2, 1, 0.8]
SCANREFER = [
    ("a", 1, "the chair next to the desk", BOUNDS[1]),
    ("a", 1, "the chair closest to the desk", BOUNDS[2]),
    ("a", 3, "the lamp on the desk", BOUNDS[0]),
    ("a", 4, "=the <b>bin</b>", BOUNDS[3]),
    ("b", 0, "the desk", LOOSE_DESK),
    ("b", 2, "the chair farthest from the desk", [9, 9, 9, 1, 1, 1]),
    ("b", 3, "the lamp", None),
    ("lost", 0, "the desk of a scene that is missing", BOUNDS[0]),
]
"""Scene, target, text, and a model's guess."""
CAUSES = [
    "",
    "same-class distractor",
    "picked the anchor",
    "wrong class",
    "loose box",
    "unknown",
    "no prediction",
    "scene missing",
]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def box_file(objects):
    return {"objects": [{"id": at, "label": label, "center": box[:3], "size": box[3:]} for at, label, box in objects]}


def write_dataset(folder):
    labels = {number: label.replace(" ", "_") for number, label, _ in OBJECTS}
    for scene in "ab":
        write_json(folder / "scenes" / f"{scene}.boxes.json", box_file(OBJECTS))
    rows = [
        {
            "scene_id": scene,
            "object_id": str(target),
            "object_name": labels[target],
            "ann_id": str(at),
            "description": text,
        }
        for at, (scene, target, text, _) in enumerate(SCANREFER)
    ]
    write_json(folder / "scanrefer.json", rows)
    guesses = [
        {"id": f"{scene}|{target}|{at}", "boxes": [guess]}
        for at, (scene, target, _, guess) in enumerate(SCANREFER)
        if guess
    ]
    write_lines(folder / "run.jsonl", guesses)
    better = [
        {"id": one["id"], "boxes": [BOUNDS[int(one["id"].split("|")[1]) if at else 2]]}
        for at, one in enumerate(guesses)
    ]
    write_lines(folder / "better.jsonl", better)
    return folder


def write_nr3d(directory):
    """Write an Nr3D file on one of ScanNet's validation rooms, with two texts, and one training room, with three."""
    rows = ["stimulus_id,utterance,scan_id,target_id,dataset"]
    for scene, targets in (("scene0011_00", (0, 3)), ("scene0000_00", (0, 3, 4))):
        write_json(directory / "scenes" / f"{scene}.boxes.json", box_file(OBJECTS))
        rows += [f"{scene}-x-1-{target},the {OBJECTS[target][1]},{scene},{target},nr3d" for target in targets]
    path = directory / "nr3d.csv"
    path.write_text("\n".join(rows) + "\n")
    return path


def write_scanrefer(directory, objects, targets_and_texts):
    """Write the scene `a` with `objects`, and a ScanRefer file whose nth case has the id `a|target|n`."""
    write_json(directory / "scenes" / "a.boxes.json", box_file(objects))
    rows = [
        {"scene_id": "a", "object_id": target, "object_name": "object", "ann_id": index, "description": text}
        for index, (target, text) in enumerate(targets_and_texts)
    ]
    return write_json(directory / "scanrefer.json", rows)
