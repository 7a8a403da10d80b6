"""Gets the pinned files, once. pip and npm do the asking, so that their settings for mirrors apply."""

from __future__ import annotations

import hashlib
import http.client
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from msnb.site import SiteError, pins
from msnb.site.pins import Pin

Fetch = Callable[[Sequence[Pin], Path], None]
"""Puts a file for each pin into the folder."""


class OutOfReach(SiteError):
    """A file did not come. That is less grave than a wrong one."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("msnb") / "site"


def sha256_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def get(wanted: Sequence[Pin], fetch: Fetch) -> list[Path]:
    """The file of each pin, from the cache. Only those that it lacks are fetched."""
    missing = [pin for pin in wanted if not _cached(pin)]
    if missing:
        print("Downloading", ", ".join(pin.name for pin in missing), flush=True)
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as arrivals:
            try:
                fetch(missing, Path(arrivals))
            finally:  # what came before a failure need not come again
                _keep(Path(arrivals), {pin.sha256 for pin in missing})
    return [_cached(pin) or _refuse(pin) for pin in wanted]


def _cached(pin: Pin) -> Path | None:
    return next(
        (path for path in cache_folder().glob(f"{pin.sha256}/*") if sha256_of(path) == pin.sha256), None
    )


def _keep(arrivals: Path, hashes: set[str]) -> None:
    for path in filter(Path.is_file, list(arrivals.iterdir())):
        if (sha256 := sha256_of(path)) in hashes:
            (cache_folder() / sha256).mkdir(exist_ok=True)
            path.replace(cache_folder() / sha256 / path.name)


def _refuse(pin: Pin) -> Path:
    raise SiteError(
        f"what came for {pin.name} {pin.version} is another file: its SHA-256 is not {pin.sha256}"
    )


def run(command: Sequence[str], folder: Path, failure: str) -> None:
    """Run a tool quietly. If it fails, the error has its last words."""
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise SiteError("\n".join([f"{failure}:", *(done.stderr or done.stdout).strip().splitlines()[-12:]]))


def with_pip(wanted: Sequence[Pin], folder: Path) -> None:
    listing = folder / "requirements.txt"
    listing.write_text("".join(f"{pin.name}=={pin.version} --hash=sha256:{pin.sha256}\n" for pin in wanted))
    target = ["--python-version", pins.PYTHON, "--platform", pins.PLATFORM, "--only-binary", ":all:"]
    options = ["--no-deps", "--no-input", "--dest", str(folder), "--requirement", str(listing)]
    run([sys.executable, "-m", "pip", "download", *target, *options], Path.cwd(), "pip could not download")


def with_npm(wanted: Sequence[Pin], folder: Path) -> None:
    if not (npm := shutil.which("npm")):
        raise SiteError("the first build gets Pyodide with npm. Install Node.js, which has it, and try again")
    names = [f"{pin.name}@{pin.version}" for pin in wanted]
    options = ["--ignore-scripts", "--loglevel=error", f"--pack-destination={folder}"]
    run([npm, "pack", *options, *names], Path.cwd(), "npm could not download")


def from_distribution(place: str, file_names: dict[str, str]) -> Fetch:
    """`place` is the address of Pyodide's distribution, or a folder with a copy. The names are by package."""
    base = place.rstrip("/") if "://" in place else Path(place).resolve().as_uri()

    def fetch(wanted: Sequence[Pin], folder: Path) -> None:
        for name in (file_names[pin.name] for pin in wanted):
            try:
                with urllib.request.urlopen(f"{base}/{name}", timeout=30) as response:
                    (folder / name).write_bytes(response.read())
            except (OSError, http.client.HTTPException) as error:
                raise OutOfReach(
                    f"cannot get {name} from {place} ({getattr(error, 'reason', error)})"
                ) from None

    return fetch
