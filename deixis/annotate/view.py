"""The edits for code that has one scan or one run, and no `Collection`."""

import os
from pathlib import Path

from deixis.annotate.records import OBJECT, RELATIONS, SCENE, Key
from deixis.annotate.sites import Sites
from deixis.annotate.store import Store
from deixis.engine.errors import ScanError
from deixis.engine.notes import emit_note
from deixis.engine.places import meant
from deixis.engine.scene import Scene
from deixis.engine.scene.opening import located
from deixis.engine.scene.readers import scan_name


def read_scene_records(scene: Scene, scan_path: str | Path, store: Path | None = None) -> dict[Key, bytes]:
    """Return the `object` and `relations` records of `scene`, as opened from `scan_path`."""
    # A data set's `scenes` directory may be a symbolic link, so the path as given comes before the resolved one.
    for path in dict.fromkeys([Path(os.path.normpath(meant(scan_path).expanduser().absolute())), located(scan_path)]):
        sites = Sites(path)
        if store or sites.store.is_file():
            break
    name = scan_name(path)
    store_path = store or sites.store
    if store and not store.is_file():
        raise ScanError(f"{store} does not exist.")
    if not store_path.is_file():
        return {}
    store_records = Store(store_path).records
    keys = sorted(key for key in store_records if key[0] in (OBJECT, RELATIONS) and key[1].startswith(f"{name}\t"))
    if keys and (SCENE, name) in store_records and name in sites.paths:
        sites.know(name, scene)
        if store_records[SCENE, name].decode() != sites[name].fingerprint:
            emit_note(f"The objects of {name} have changed since the edits in {store_path} were made on them.")
    return {key: store_records[key] for key in keys}


def describe_unused_edits(dataset: Path, annotations: Path | None = None) -> str:
    """Return a note on what the data set's store changes, or "", for a command that scores the published texts."""
    if not (store_path := Sites(dataset).store).is_file():
        return ""
    from deixis.annotate.collection import Collection, Filter  # Opening a scan must not import the benchmarks' readers.

    collection = Collection(dataset, annotations)
    edits = collection.edited.values()
    counts = {
        "rejected texts": len(collection.select(Filter("rejected"))),
        "corrected texts": sum(bool(edit.now and edit.original) for edit in edits),
        "added texts": sum(bool(edit.now and not edit.original) for edit in edits),
        "deleted texts": sum(bool(edit.original and not edit.now) for edit in edits),
        "scenes with edited objects": len(collection.reshaped),
    }
    summary = ", ".join(f"{label}: {count:,}" for label, count in counts.items() if count)
    return summary and (
        f"{store_path} has edits that are not used ({summary}). The published texts and objects were scored,"
        " rejected ones included. To score the corrected texts, export them and give that file as --annotations."
    )
