"""Runs the tour and saves it with its outputs, so that it reads well on a code host."""

import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
TOUR = ROOT / "notebooks" / "01-tour.ipynb"


def main():
    sys.path.append(str(ROOT / "tests"))
    from kernels import execute

    tour = nbformat.read(TOUR, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        execute(tour, folder)
    tour.metadata.language_info = {"name": "python"}  # without this machine's version
    for cell in tour.cells:
        cell.metadata.pop("execution", None)  # times
    nbformat.write(tour, TOUR)


if __name__ == "__main__":
    main()
