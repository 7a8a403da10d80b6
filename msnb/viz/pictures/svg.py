"""Makes Graphviz's SVG about a third of the size, since notebooks store it."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from msnb.viz.pictures.style import CODE_FONT

_NAMESPACE = "http://www.w3.org/2000/svg"
_FRACTION = re.compile(r"\.\d+")
_NUMBER = re.compile(r"-?[\d.]+")
_CORNER_RADIUS = "8"


def tidy(svg: str) -> str:
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag, element.tail = element.tag.removeprefix(f"{{{_NAMESPACE}}}"), None
        element.text = element.text if element.tag == "text" else None
        for name in ("d", "points", "x", "y"):
            if name in element.attrib:
                element.set(name, _FRACTION.sub("", element.attrib[name]))
    for group in root.iter("g"):
        group[:] = [child for child in group if child.tag != "title"]
        for child in group:
            if child.tag == "text":
                _tidy_text(child)
            elif child.tag == "path" and group.get("class") != "edge" and _is_rounded_box(child):
                _make_rectangle(child)
    root.attrib |= {"xmlns": _NAMESPACE, "font-family": "Arial, Helvetica, sans-serif"}
    return ElementTree.tostring(root, encoding="unicode")


def _tidy_text(text: ElementTree.Element) -> None:
    is_code = text.get("font-family", "").startswith(CODE_FONT)
    for name in ("font-family", "{http://www.w3.org/XML/1998/namespace}space"):
        text.attrib.pop(name, None)
    if is_code:
        text.set("font-family", "Menlo, Consolas, monospace")
    if text.get("text-anchor") == "start":
        del text.attrib["text-anchor"]
    text.set("font-size", text.attrib["font-size"].removesuffix(".00"))


def _is_rounded_box(path: ElementTree.Element) -> bool:
    """Graphviz draws one as a start and eight curves: four sides and four corners."""
    return len(_NUMBER.findall(path.attrib["d"])) == 2 * (1 + 8 * 3)


def _make_rectangle(path: ElementTree.Element) -> None:
    numbers = [*map(int, _NUMBER.findall(path.attrib.pop("d")))]
    xs, ys = numbers[::2], numbers[1::2]
    box = {"x": min(xs), "y": min(ys), "width": max(xs) - min(xs), "height": max(ys) - min(ys)}
    path.tag = "rect"
    path.attrib |= {name: str(size) for name, size in box.items()} | {"rx": _CORNER_RADIUS}
