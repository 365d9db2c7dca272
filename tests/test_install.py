import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "dabo": "",
    "schedulers": "dabo/",
    "training": "dabo/",
    "benchmarks": "dabo/",
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The sources as a checkout without symbolic links has them."""
    copy = tmp_path_factory.mktemp("source")
    ignore = shutil.ignore_patterns("__pycache__")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=ignore)
    for link in [path for path in (copy / "dabo").iterdir() if path.is_symlink()]:
        link.unlink()
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", out, cwd=source)
    [path] = out.glob("*.whl")
    return path


def test_the_wheel_holds_every_file_and_only_the_dabo_package(source, wheel):
    expected = {
        prefix + path.relative_to(source).as_posix()
        for folder, prefix in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert "dabo/_models/weights/da-pfn.safetensors" in expected


def test_a_checkout_without_links_imports_the_sibling_folders(source):
    code = "import dabo.training.data, dabo.schedulers; print(dabo.schedulers.__file__)"
    found = run(sys.executable, "-SBE", "-c", code, cwd=source)  # -S: no installed copy stands in
    assert found.startswith(f"{source}/schedulers")


@pytest.mark.slow
def test_the_demo_runs_from_an_installed_wheel(wheel, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", wheel, cwd=tmp_path)
    # The dependencies are borrowed from this environment; its editable install is not.
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    home = run(python, "-c", "import dabo; print(dabo.__file__)", cwd=tmp_path)
    assert home.startswith(str(packages))
    assert "saved" in run(python.with_name("dabo"), "demo", cwd=tmp_path).lower()
