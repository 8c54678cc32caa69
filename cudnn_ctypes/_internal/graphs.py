"""What it takes to write a graph of one's own."""

from cudnn_ctypes._device.tensors import ALIGNMENT, WORKSPACE
from cudnn_ctypes._graph.backend import Node, node
from cudnn_ctypes._graph.calls import Int32

__all__ = ["ALIGNMENT", "WORKSPACE", "Int32", "Node", "node"]
