"""`deixis doctor`: what this computer has and lacks."""

import os
import shutil
import subprocess
import sys
from typing import Literal, NamedTuple

from deixis.app import system
from deixis.engine import cache, hub

# Each runs in a process of its own, as a broken driver takes its process with it.
_OPENGL = "from deixis.app.window.probe import main; main()"
_DEVICE = """
import torch
from deixis.engine.runtime import device
name = torch.cuda.get_device_name() if device().type == "cuda" else device().type.upper()
print(name, "with torch", torch.__version__)
"""


class Finding(NamedTuple):
    subject: str
    state: Literal["ok", "note", "missing"]
    """Only what is `missing` stops Deixis from working."""
    detail: str


def examine() -> list[Finding]:
    """Check everything, without downloading or changing anything."""
    return [
        *_libraries(),
        _opengl(),
        _probe("Models run on", _DEVICE, "Reinstall torch."),
        *_models(),
        _furniture(),
        _check_cache(),
    ]


def _libraries() -> list[Finding]:
    findings = []
    for subject, purposes, required in (
        ("System libraries for the window", ("window", "x11"), True),
        ("Programs for the tests", ("tests",), False),
        ("System libraries for Open3D, the benchmarks' baseline", ("open3d",), False),
    ):
        if lacking := system.missing(*purposes):
            findings.append(Finding(subject, "missing" if required else "note", system.how_to_install(lacking)))
        else:
            findings.append(Finding(subject, "ok", "present"))
    return findings


def _opengl() -> Finding:
    if not system.has_display():
        return Finding("OpenGL", "note", "not checked, as there is no display. Only the window needs one.")
    return _probe("OpenGL", _OPENGL, "Install your graphics driver, or libgl1-mesa-dri for drawing in software.")


def _probe(subject: str, script: str, advice: str) -> Finding:
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=False)
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]
        if reason.startswith("deixis: "):  # It names its own remedy.
            return Finding(subject, "missing", reason.removeprefix("deixis: "))
        return Finding(subject, "missing", f"{reason.rstrip('.')}. {advice}")
    return Finding(subject, "ok", result.stdout.strip())


def _models() -> list[Finding]:
    later = "not downloaded. It will be when first needed, or by 'deixis prepare'."
    return [
        Finding(model.name, "ok", "downloaded") if model.local() else Finding(model.name, "note", later)
        for model in hub.ALL
    ]


def _furniture() -> Finding:
    from deixis.engine.synvl3d.furniture.library import HOW_TO_GET, find_libraries

    if libraries := find_libraries():
        return Finding("Furniture", "ok", f"{len(libraries)} libraries, in {libraries[0].parent}")
    return Finding("Furniture", "note", f"none found. Only synthetic houses need it. {HOW_TO_GET}")


def _check_cache() -> Finding:
    directory = cache.folder()
    existing_path = next(path for path in (directory, *directory.parents) if path.exists())
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        return Finding("Cache", "missing", f"{directory} cannot be written. Set DEIXIS_CACHE to a writable directory.")
    if (free_bytes := shutil.disk_usage(existing_path).free) < cache.MIN_FREE_BYTES:
        detail = f"The disk of {directory} has {free_bytes / 2**20:.1f} MiB free. Free some space, or set DEIXIS_CACHE."
        return Finding("Cache", "missing", detail)
    if damaged_paths := cache.find_damaged_entries():
        detail = f"Damaged entries: {len(damaged_paths):,}, such as {damaged_paths[0]}. They are safe to delete."
        return Finding("Cache", "note", detail)
    return Finding("Cache", "ok", str(directory))
