"""Nr3D files on the test offices. Their rows have no ids, so the reader numbers them by target."""

ROWS = [
    ("a", 1, "the chair at the desk"),
    ("a", 1, "qwerty chair"),
    ("a", 1, "the chair that is tucked in"),
    ("a", 3, "the lmap on the desk"),
    ("b", 2, "the lonely chair"),
]


def write_csv(path, rows=ROWS):
    lines = [f"{scene}-x-1-{target},{scene},{target},{text},nr3d" for scene, target, text in rows]
    path.write_text("\n".join(["stimulus_id,scan_id,target_id,utterance,dataset", *lines, ""]))
    return path
