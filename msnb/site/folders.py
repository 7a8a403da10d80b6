"""Replaces a site only by a finished one, and touches no file that a build did not write."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msnb.site import SiteError

LISTING = "msnb-site.json"
"""It names every file that the build wrote. Any other, such as a `.git` or a `CNAME`, is the user's."""


def is_a_site(folder: Path) -> bool:
    return (folder / LISTING).is_file()


def _files_under(folder: Path) -> set[str]:
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in found}


def _written_earlier(folder: Path) -> set[str]:
    if folder.exists() and not folder.is_dir():
        raise SiteError(f"{folder} is a file. Give the site's folder first, and then the notebooks")
    if is_a_site(folder):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return {str(name) for name in json.loads((folder / LISTING).read_bytes())["files"]} | {LISTING}
    if folder.exists() and any(not each.name.startswith(".") for each in folder.iterdir()):
        raise SiteError(f"{folder} is not empty, and is not a site that msnb built. Give a new folder")
    return set()


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty folder to build in. If the block ends well, what it has there becomes the site."""
    earlier, is_new = _written_earlier(folder), not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Inside the folder, it is on the same disk, so each move is whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as work:
            new, old = Path(work, "new").resolve(), Path(work, "old").resolve()
            new.mkdir()
            old.mkdir()
            yield new
            (new / LISTING).write_text(json.dumps({"files": sorted(_files_under(new))}, indent=0))
            _swap(folder, earlier, new, old)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _swap(folder: Path, earlier: set[str], new: Path, old: Path) -> None:
    tops = {name.partition("/")[0] for name in earlier | _files_under(new)}
    leaving = [each for each in folder.iterdir() if each.name in tops]
    for top in leaving:
        is_folder = top.is_dir() and not top.is_symlink()
        for name in {f"{top.name}/{each}" for each in _files_under(top)} if is_folder else {top.name}:
            if name not in earlier:
                _carry_over(folder / name, new / name)
    moves = [(each, old / each.name) for each in leaving] + [
        (each, folder / each.name) for each in new.iterdir()
    ]
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()


def _carry_over(users: Path, target: Path) -> None:
    if os.path.lexists(target):
        if users.is_file() and target.is_file() and users.read_bytes() == target.read_bytes():
            return
        raise SiteError(f"the site would replace {users}, which msnb did not write. Move it away")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(users, target, follow_symlinks=False)
