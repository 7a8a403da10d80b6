"""The parts of `msnb site` that need no network. tests/browser/check_site.py builds a site and uses it."""

import functools
import hashlib
import http.server
import json
import sys
import threading
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from msnb import cli
from msnb.site import SiteError, building, downloads, folders, pins
from msnb.site.contents import Contents
from msnb.site.downloads import with_npm
from msnb.site.packages import Packages


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != folders.LISTING)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def notebook(*sources, **metadata):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return json.dumps(nbformat.v4.new_notebook(cells=cells, metadata=metadata))


def put(folder, files):
    with folders.replacing(folder) as new:
        write(new, files)


@pytest.fixture(autouse=True)
def no_registry(tmp_path, monkeypatch):
    def refuse(wanted, folder):
        raise SiteError("no network")

    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(downloads, "with_npm", refuse)
    monkeypatch.setattr(downloads, "with_pip", refuse)


# The site's folder


def test_building_again_drops_our_old_files_and_keeps_the_users(tmp_path):
    put(tmp_path, {"index.html": "1", "files/old.ipynb": "1", "gone/x": "1"})
    users = {"CNAME": "u", ".git/HEAD": "u", "files/notes.txt": "u", "gone/y": "u"}
    write(tmp_path, users)
    for version in "23":
        put(tmp_path, ours := {"index.html": version, "files/new.ipynb": version})
        assert read(tmp_path) == ours | users


@pytest.mark.parametrize("files", [{"thesis.tex": "u"}, {"index.html": "u", folders.LISTING: "[oops"}])
def test_a_folder_that_is_not_a_site_is_refused(tmp_path, files, capsys):
    before = read(write(tmp_path, files))
    assert cli.main(["site", str(tmp_path), "--lean"]) == 2
    assert "not a site that msnb built" in capsys.readouterr().err and read(tmp_path) == before


def test_a_notebook_in_the_place_of_the_folder_is_refused(tmp_path, capsys):
    before = read(write(tmp_path, {"a.ipynb": notebook()}))
    assert cli.main(["site", str(tmp_path / "a.ipynb"), "--lean"]) == 2
    assert "Give the site's folder first" in capsys.readouterr().err and read(tmp_path) == before


def test_a_users_file_in_the_way_is_refused(tmp_path):
    put(tmp_path, {"files/a": "1"})
    write(tmp_path, {"files/b": "u"})
    with pytest.raises(SiteError, match="would replace .*b, which msnb did not write"):
        put(tmp_path, {"files/a": "2", "files/b": "2"})
    assert read(tmp_path) == {"files/a": "1", "files/b": "u"}


def test_a_failed_build_leaves_the_old_site_or_nothing(tmp_path, capsys):
    put(tmp_path / "old", {"index.html": "1"})
    for name in "old", "new":
        assert cli.main(["site", str(tmp_path / name), "--lean"]) == 2
        assert capsys.readouterr().err == "msnb: no network\n"
    assert read(tmp_path / "old") == {"index.html": "1"} and not (tmp_path / "new").exists()


def test_an_interrupt_among_the_last_moves_puts_the_old_site_back(tmp_path, monkeypatch):
    put(tmp_path, {"a": "1", "b": "1"})
    rename, count = Path.rename, iter(range(99))

    def fourth_is_interrupted(source, target):
        if next(count) == 3:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "rename", fourth_is_interrupted)
    with pytest.raises(KeyboardInterrupt):
        put(tmp_path, {"a": "2", "b": "2"})
    assert read(tmp_path) == {"a": "1", "b": "1"}


def test_the_missing_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyterlite_core", None)
    assert cli.main(["site", str(tmp_path), "--lean"]) == 2
    assert 'pip install ".[site]"' in capsys.readouterr().err


# What goes in


def test_a_folder_goes_in_with_its_data_and_without_what_is_private(tmp_path):
    wanted = {"b.ipynb": notebook(), "a/c.ipynb": notebook(), "data/x.csv": "1", "lib/m.py": ""}
    unwanted = ".env", ".git/HEAD", "__pycache__/m.pyc", "venv/pyvenv.cfg", f"site/{folders.LISTING}"
    write(tmp_path, wanted | dict.fromkeys(unwanted, ""))
    (tmp_path / "a/up").symlink_to(tmp_path)
    contents = Contents([tmp_path])
    assert set(map(str, contents.files)) == set(wanted) and str(contents.first) == "b.ipynb"


def test_several_folders_keep_their_names_and_files_do_not_collide(tmp_path):
    write(tmp_path, {"one/a.ipynb": notebook(), "two/a.ipynb": notebook()})
    assert [*map(str, Contents([tmp_path / "two", tmp_path / "one"]).files)] == ["two/a.ipynb", "one/a.ipynb"]
    with pytest.raises(SiteError, match="would both be a.ipynb"):
        Contents([tmp_path / "one/a.ipynb", tmp_path / "two/a.ipynb"])


@pytest.mark.parametrize(
    "text",
    [
        "", "{", "[]", "{}", '{"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [{}]}',
        '{"nbformat": 99}', notebook(kernelspec={"name": "ir", "display_name": "R", "language": "R"}),
    ],
)  # fmt: skip
def test_a_bad_notebook_is_named(tmp_path, text, capsys):
    write(tmp_path, {"own/good.ipynb": notebook(), "own/bad.ipynb": text})
    assert cli.main(["site", str(tmp_path / "site"), str(tmp_path / "own"), "--lean"]) == 2
    assert capsys.readouterr().err.startswith(f"msnb: {tmp_path / 'own/bad.ipynb'} is ")
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize(("name", "words"), [("absent", "no file or folder"), ("data", "no notebook in")])
def test_no_notebook_at_all(tmp_path, name, words):
    with pytest.raises(SiteError, match=words):
        Contents([write(tmp_path, {"data/x.csv": ""}) / name])


def test_imports_are_found_beside_magics_and_in_modules(tmp_path):
    cell = "%%graph_mode\nimport os, pandas as pd, a.b\nfrom sklearn.svm import SVC\nimport mine  # import no"
    write(tmp_path, {"n.ipynb": notebook(cell), "mine.py": "def f():\n    import yaml\nfrom . import x"})
    assert Contents([tmp_path]).imports() == {"pandas", "a", "sklearn", "yaml"}


# Packages


def test_the_pins_are_versions_that_msnb_asks_for():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    asked = {canonicalize_name(it.name): it.specifier for it in map(Requirement, project["dependencies"])}
    both = [pin for pin in pins.WHEELS if pin.name in asked]
    assert both and all(pin.version in asked[pin.name] for pin in both)
    assert pins.PYODIDE.version == building.lite.PYODIDE_VERSION


def test_the_wheel_of_msnb_has_its_data_and_is_the_same_each_time(tmp_path):
    for _ in range(2):
        Packages(tmp_path).add_msnb()
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "msnb/viz/static/explorer.js" in names and any("digits" in name for name in names)
    assert not any(name.endswith((".pyc", ".ipynb")) for name in names)


@pytest.fixture
def distribution(tmp_path):
    """A small one on loopback: its address, its folder and its index. A file holds its package's name."""
    needs = {"matplotlib": ["numpy", "Kiwi_Solver"], "kiwi-solver": [], "pandas": ["numpy"], "unused": []}
    needs |= {name: [] for name in ("numpy", "pillow", "safetensors", "scipy")}
    folder = write(tmp_path / "distribution", {f"{name}.whl": name for name in needs})
    offered = {
        name: {"version": "1", "file_name": f"{name}.whl", "imports": [name], "depends": depends}
        | {"sha256": hashlib.sha256(name.encode()).hexdigest()}
        for name, depends in needs.items()
    }
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder, offered
        server.shutdown()


@pytest.fixture
def wheels(tmp_path):
    (tmp_path / "runtime").mkdir()
    wheels = Packages(tmp_path / "runtime")
    wheels.entries["numpy"] = {"imports": ["numpy"], "depends": []}
    return wheels


@pytest.mark.parametrize("place", [0, 1], ids=["address", "folder"])
def test_native_packages_come_with_what_they_need(distribution, wheels, place):
    building.add_native_packages(wheels, {"pandas", "numpy"}, distribution[2], str(distribution[place]))
    names = "kiwi-solver", "matplotlib", "pandas", "pillow", "safetensors", "scipy"
    assert read(wheels.folder) == {f"{name}.whl": name for name in names}
    assert wheels.index()["matplotlib"]["depends"] == ["numpy", "kiwi-solver"]


def test_a_download_is_cached_and_a_damaged_copy_is_fetched_again(distribution, tmp_path):
    address, folder, offered = distribution
    pin = pins.Pin("scipy", "1", offered["scipy"]["sha256"])
    get = functools.partial(
        downloads.get, [pin], downloads.from_distribution(address, {"scipy": "scipy.whl"})
    )
    get()[0].write_text("damaged")
    assert get()[0].read_text() == "scipy"
    (folder / "scipy.whl").unlink()
    assert get()[0].read_text() == "scipy"


def test_a_wrong_file_stops_the_build(distribution, wheels, monkeypatch):
    address, folder, offered = distribution
    monkeypatch.setattr(building.lite, "PYODIDE_CDN_URL", address)
    (folder / "scipy.whl").write_text("something else")
    with pytest.raises(SiteError, match="scipy 1 is another file"):
        building.add_native_packages(wheels, set(), offered, None)


def test_only_the_usual_distribution_may_be_out_of_reach(distribution, wheels, monkeypatch, capsys):
    address, folder, offered = distribution
    monkeypatch.setattr(building.lite, "PYODIDE_CDN_URL", address)
    (folder / "scipy.whl").unlink()
    building.add_native_packages(wheels, set(), offered, None)
    assert "this site has no Matplotlib" in capsys.readouterr().err and list(wheels.entries) == ["numpy"]
    with pytest.raises(SiteError, match="cannot get scipy.whl"):
        building.add_native_packages(wheels, set(), offered, address)


def test_with_no_npm_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SiteError, match="Install Node.js"):
        with_npm([pins.PYODIDE], tmp_path)
