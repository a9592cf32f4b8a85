"""Where the files that ship with Deixis are."""

from pathlib import Path

RESOURCES = Path(__file__).resolve().parents[1] / "resources"
DEMO = RESOURCES / "demo" / "scenes" / "demo.h5"
PREPARED = RESOURCES / "demo" / "prepared.h5"
"""Cache entries for the demo, a group for each."""


def meant(path: str | Path) -> Path:
    """The word `demo` is the demo flat, unless the current folder has something of that name."""
    return DEMO if str(path) == "demo" and not Path(path).exists() else Path(path)
