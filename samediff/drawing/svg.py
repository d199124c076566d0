"""Making Graphviz's SVG look the same in every browser."""

import re
import zlib
from xml.etree import ElementTree

_SVG = "http://www.w3.org/2000/svg"
_XLINK = "http://www.w3.org/1999/xlink"
_POINT = re.compile(r"(-?[\d.]+),-?[\d.]+")

ElementTree.register_namespace("", _SVG)
ElementTree.register_namespace("xlink", _XLINK)


def polished(svg: bytes) -> bytes:
    """Centre each node's text, lift each box's title above the edges, and drop the tooltips that give only a number."""
    root = ElementTree.fromstring(svg)
    stem = f"title_{zlib.crc32(svg):x}"  # a page may hold several pictures
    for number, group in enumerate(list(root.iter(f"{{{_SVG}}}g"))):
        for title in group.findall(f"{{{_SVG}}}title"):
            group.remove(title)
        classes = group.get("class", "").split()
        if "node" in classes and "sheet" not in classes:
            _centre(group)
        elif group.get("class") == "cluster":
            _lift(group, root[0], f"{stem}_{number}")
    result: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return result


def _outline(group: ElementTree.Element) -> ElementTree.Element:
    return next(each for each in group.iter() if {"cx", "d", "points"} & set(each.attrib))


def _centre(node: ElementTree.Element) -> None:
    """Graphviz places text by its left end, which is only right in the very font that it measured."""
    outline = _outline(node)
    across = [float(x) for x in _POINT.findall(outline.get("d") or outline.get("points") or "")]
    middle = outline.get("cx") or f"{(min(across) + max(across)) / 2:.2f}"
    for text in node.iter(f"{{{_SVG}}}text"):
        text.attrib.update({"x": middle, "text-anchor": "middle"})


def _lift(cluster: ElementTree.Element, graph: ElementTree.Element, stem: str) -> None:
    """Paint the title again after all else, on a halo in the colour of its box."""
    halo = {"stroke": _outline(cluster).get("fill", "none"), "stroke-width": "4", "stroke-linejoin": "round"}
    for number, text in enumerate(cluster.iter(f"{{{_SVG}}}text")):
        text.set("id", f"{stem}_{number}")
        for style in halo, {}:
            ElementTree.SubElement(graph, f"{{{_SVG}}}use", {f"{{{_XLINK}}}href": f"#{stem}_{number}", **style})
