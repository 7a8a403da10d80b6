from pathlib import Path

import nbformat
from nbconvert import HTMLExporter


def test_the_stored_tour_keeps_its_pictures_through_nbconvert():
    tour = nbformat.read(Path(__file__).parents[2] / "notebooks" / "01-tour.ipynb", 4)
    outputs = [output for cell in tour.cells for output in cell.get("outputs", [])]
    explorers = [output for output in outputs if any("msnb" in kind for kind in output.get("data", {}))]
    page, _ = HTMLExporter().from_notebook_node(tour)
    assert page.count('data-mime-type="image/svg+xml"') >= len(explorers) >= 3
