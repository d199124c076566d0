"""Reading an SVG back."""

import re
from xml.etree import ElementTree

import numpy as np
import pygraphviz

SVG = "{http://www.w3.org/2000/svg}"
TOOLTIP = "{http://www.w3.org/1999/xlink}title"


class Picture:
    """An SVG, parsed. Nodes are found by the name of their variable."""

    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)

    def all(self, *classes):
        return [group for group in self.root.iter(SVG + "g") if set(group.get("class", "").split()) >= set(classes)]

    def node(self, name):
        (found,) = (node for node in self.all("node") if f"\n{name}: " in f"\n{tooltip(node)}")
        return found

    def titles(self, *classes):
        return sorted(texts(node)[0] for node in self.all("node", *classes))

    def caption(self):
        return texts(self.root.find(f"{SVG}g/{SVG}g"))

    def names(self, role):
        return {tooltip(node).partition(": ")[0] for node in self.all("node", role)}

    def clusters(self):
        return {tooltip(cluster): cluster for cluster in self.all("cluster")}


def links(digraph, kind=""):
    """The edges of one class, or of none, by the titles of their ends and in the direction of their arrows."""
    parsed = pygraphviz.AGraph(string=digraph.source)
    titles = {node: re.search(r"(?:^<?|<td>)([^<>]+)(?:>?$|</td>)", node.attr["label"])[1] for node in parsed}
    edges = [edge for edge in parsed.edges() if (edge.attr.get("class") or "") == kind]
    return sorted(tuple(titles[end] for end in edge[:: -1 if edge.attr.get("dir") == "back" else 1]) for edge in edges)


def tooltip(group):
    return next(group.iter(SVG + "a")).get(TOOLTIP)


def texts(group):
    return [text.text.strip() for text in group.iter(SVG + "text")]


def outline(group):
    return next(each for each in group.iter() if each.tag.removeprefix(SVG) in ("path", "polygon", "ellipse"))


def inside(group, cluster):
    points = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", outline(cluster).get("d")), float)
    text = next(group.iter(SVG + "text"))
    point = np.array([text.get("x"), text.get("y")], float)
    return bool(np.all((points.min(0) < point) & (point < points.max(0))))
