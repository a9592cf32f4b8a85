import subprocess
import sys
from pathlib import Path

from tests.synvl3d.conftest import libraries  # noqa: F401


def test_every_stage_runs_at_a_tiny_size_without_a_download(tmp_path, libraries, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = Path(__file__).parents[1] / "benchmarks/gpu.py"
    result = subprocess.run([sys.executable, script, tmp_path, "--tiny"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    figures = dict(line.strip("| ").split(" | ") for line in result.stdout.splitlines())
    for label in ("A further grounding query", "LoRA training, 32 samples a sequence", "SynFormer3D pre-training"):
        assert float(figures[label].split()[0]) > 0
