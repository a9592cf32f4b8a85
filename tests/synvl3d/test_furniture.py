import io
import zipfile

import msgspec
import numpy as np
import pytest
from PIL import Image

import deixis
from deixis.engine.scene.color_names import color_name
from deixis.engine.scene.opening import open_scene
from deixis.engine.synvl3d.furniture.library import read_library
from deixis.engine.synvl3d.furniture.stock import take_stock
from deixis.engine.synvl3d.furniture.survey import measure
from deixis.engine.synvl3d.furniture.tracer import Tracer
from deixis.engine.synvl3d.houses.house import read_house

CATALOGUE = """license=CC0
name#1=Cardboard box
id#1=Tests#box
creator#1=Zo\\u00eb M\xfcller
model#1=/1/box.obj
width#1=50
depth#1=30
height#1 = 20
modelRotation#1=1 0 0 0 0 -1 0 1 0
name#2=Lorry
model#2=/1/box.obj
width#2=1
depth#2=1
height#2=1
name#3=Sofa
model#3=/2/sofa.3ds
""".replace("\n", "\r\n")
CORNERS = "".join(f"v {x} {y} {z}\n" for x in (0, 1) for y in (0, 1) for z in (0, 1))
SIDES = "".join(f"f {a} {b} {c} {d}\n" for a, b, c, d in ("1243", "5786", "1562", "3487", "2684"))


@pytest.fixture
def library(tmp_path):
    """A blue box with one side textured red, which its rotation turns to the top."""
    Image.new("RGB", (4, 4), (200, 0, 0)).save(texture := io.BytesIO(), "PNG")
    with zipfile.ZipFile(tmp_path / "Mine.SH3F", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", CATALOGUE.encode("latin-1"))
        archive.writestr(
            "1/box.obj", f"mtllib box.mtl\n{CORNERS}vt 0.5 0.5\nusemtl blue\n{SIDES}usemtl red\nf 1/1 3/1 7/1 5/1\n"
        )
        archive.writestr("1/box.mtl", "newmtl blue\nKd 0.1 0.2 0.7\nnewmtl red\nKd 1 1 1\nmap_Kd red.png\n")
        archive.writestr("1/red.png", texture.getvalue())
    return tmp_path / "Mine.SH3F"


def test_a_librarys_model_gets_its_size_its_turn_and_its_colours(library):
    (model,) = read_library(library)
    assert (model.kind, model.credit) == ("cardboard box", "Cardboard box, by Zoë Müller: CC0")
    for _ in ("read", "cached"):
        tracer = Tracer(model.mesh())
        assert np.allclose(tracer.mesh.bounds, [(-0.25, -0.15, 0), (0.25, 0.15, 0.2)])
        hits = tracer.cast(np.array([(0, 0.01, 1), (0, -1, 0.11)]), np.array([(0, 0, -1), (0, 1, 0)]))
        assert [color_name(tuple(color)) for color in tracer.colors(hits)] == ["red", "blue"]
    (top,) = measure(tracer).surfaces
    assert np.allclose(top[:5], (-0.25, 0.25, -0.15, 0.15, 0.2))


def test_the_shipped_measures_are_what_measuring_gives(stock, meshes):
    for name in list(stock.assets)[::25]:
        assert measure(Tracer(meshes[name].mesh())) == msgspec.structs.replace(stock.assets[name].measures, caption="")
    assert all(asset.measures.caption for asset in stock.assets.values())


@pytest.mark.models
def test_a_users_own_library_is_captioned_once_and_found_again_by_its_houses(library, tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_FURNITURE", str(tmp_path / "none"))
    deixis.synth(tmp_path / "set", 40, rooms=(1, 1), furniture=[library.parent], descriptions=5, workers=1)
    steps = []
    assert take_stock([library], steps.append).assets["Tests#box"].measures.caption.startswith("It is a cardboard box")
    assert not any("model" in step.label for step in steps)
    house = next(
        path
        for path in sorted((tmp_path / "set/scenes").glob("*.house"))
        if "Tests#box" in {p.model for p in read_house(path).pieces}
    )
    assert any(box.label == "cardboard box" and box.mask is not None for box in open_scene(house).objects)
