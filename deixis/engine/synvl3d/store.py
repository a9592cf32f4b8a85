"""A data set's folder, to which whole houses are added in order. Killed at any moment, it can be carried on."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from deixis.engine.errors import DeixisError, writing
from deixis.engine.files import append_to_file, write_file
from deixis.engine.locking import lock_output
from deixis.engine.scene.description import DESCRIPTIONS
from deixis.engine.scene.readers.folders import listing
from deixis.engine.synvl3d.making import Made
from deixis.engine.synvl3d.manifest import NAME, Manifest, Settings, read_manifest

_BLOCK = 2**22


class Store:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._descriptions = folder / DESCRIPTIONS

    def put(self, name: str, data: bytes) -> None:
        """Write a file whole or not at all."""
        with writing(self.folder / name):
            (self.folder / name).parent.mkdir(exist_ok=True)
        write_file(self.folder / name, data, overwrite=True)

    def check_descriptions(self) -> None:
        """Raise if those of the houses so far have been edited, as adding to them could spoil the edits."""
        checksum, left = 0, self.manifest.size
        with writing(self._descriptions), self._descriptions.open("a+b") as file:
            file.seek(0)
            while left and (block := file.read(min(left, _BLOCK))):
                checksum, left = zlib.crc32(block, checksum), left - len(block)
        if left or checksum != self.manifest.checksum:
            raise self._edited()

    def add(self, made: Made, rephrasings: Mapping[str, int]) -> None:
        manifest, lines = self.manifest, msgspec.json.Encoder().encode_lines(made.descriptions)
        with writing(self._descriptions), self._descriptions.open("a+b") as file:
            file.seek(manifest.size)
            begun = file.read(len(lines) + 1)  # By a run that was killed here. Anything else is somebody's own.
        if not lines.startswith(begun):
            raise self._edited()
        for name, data in made.files.items():
            self.put(name, data)
        append_to_file(self._descriptions, lines[len(begun) :])
        manifest.houses += 1
        manifest.objects += len(made.labels)
        manifest.categories = sorted({*manifest.categories, *made.labels})
        manifest.descriptions += len(made.descriptions)
        manifest.rephrasings = dict(sorted((Counter(manifest.rephrasings) + Counter(rephrasings)).items()))
        manifest.left_out = dict(sorted((Counter(manifest.left_out) + made.left_out).items()))
        manifest.size, manifest.checksum = manifest.size + len(lines), zlib.crc32(lines, manifest.checksum)
        self.save()

    def save(self) -> None:
        self.put(NAME, msgspec.json.format(msgspec.json.encode(self.manifest)))

    def _edited(self) -> DeixisError:
        return DeixisError(
            f"{self._descriptions} has been changed since it was made, so it is left as it is. Choose a new folder."
        )


@contextmanager
def opened(folder: Path, settings: Settings, libraries: list[Path]) -> Iterator[Store]:
    """A new data set, or one that was begun with the same settings. Nothing else is ever written into."""
    with writing(folder):
        if listing(folder) and not (folder / NAME).exists():
            raise DeixisError(f"{folder} is not empty, and is not a data set that synth began. Choose a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
    with lock_output(folder, "synth"):
        manifest = read_manifest(folder) or Manifest(settings)
        old, new = (msgspec.structs.asdict(one) for one in (manifest.settings, settings))
        if manifest.houses and (differing := [name for name in new if new[name] != old[name]]):
            was = ", ".join(f"{name.replace('_', ' ')} {old[name]}" for name in differing)
            raise DeixisError(f"{folder} was begun with other settings ({was}). Use those, or choose a new folder.")
        manifest.settings, manifest.libraries = settings, [str(path) for path in libraries]
        store = Store(folder, manifest)
        store.save()
        yield store
