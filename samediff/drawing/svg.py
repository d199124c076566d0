"""Making Graphviz's SVG look the same in every browser."""

import re
from xml.etree import ElementTree

_SVG = "http://www.w3.org/2000/svg"
_POINT = re.compile(r"(-?[\d.]+),-?[\d.]+")

ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")


def polished(svg: bytes) -> bytes:
    """Centre each node's text, and drop the tooltips that only give a node's number.

    Graphviz places text by its left end, which is only right in the very font that it measured.
    """
    root = ElementTree.fromstring(svg)
    for group in root.iter(f"{{{_SVG}}}g"):
        for title in group.findall(f"{{{_SVG}}}title"):
            group.remove(title)
        if "node" in group.get("class", "").split():
            outline = next(each for each in group.iter() if {"cx", "d", "points"} & set(each.attrib))
            across = [float(x) for x in _POINT.findall(outline.get("d") or outline.get("points") or "")]
            middle = outline.get("cx") or f"{(min(across) + max(across)) / 2:.2f}"
            for text in group.iter(f"{{{_SVG}}}text"):
                text.attrib.update({"x": middle, "text-anchor": "middle"})
    result: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return result
