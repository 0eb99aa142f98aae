"""XDSL, the format of GeNIe and SMILE.

GeNIe lists a noisy-MAX node's states from the strongest down, so the strongest effect has the lowest
index: in the state order of the file, the node is netpoly's `min` gate.
"""

from netpoly.formats.xdsl.reader import parse_network
from netpoly.formats.xdsl.writer import render_network

__all__ = ["parse_network", "render_network"]
