"""What gets installed is the whole source, under one import name."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ["toolkit", "engine", "layers", "optimizers", "callbacks"]


def build(kind, source, destination):
    program = f"import sys, setuptools.build_meta as backend; backend.build_{kind}(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", program, destination], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return next(destination.iterdir())


def test_a_wheel_built_from_the_sdist_holds_every_source_file(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
        files = [path.relative_to(source).as_posix() for path in (source / folder).rglob("*") if path.is_file()]
        expected |= {name if folder == "toolkit" else f"toolkit/{name}" for name in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    with tarfile.open(build("sdist", source, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    with zipfile.ZipFile(build("wheel", next((tmp_path / "unpacked").iterdir()), tmp_path / "wheel")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
