"""What it takes to write a graph of one's own, or to print one."""

from cudnn_ctypes._device.tensors import ALIGNMENT, WORKSPACE
from cudnn_ctypes._graph.backend import Float32, Node, attribute_name, attribute_type, node
from cudnn_ctypes._graph.calls import Int32

__all__ = [
    "ALIGNMENT",
    "WORKSPACE",
    "Float32",
    "Int32",
    "Node",
    "attribute_name",
    "attribute_type",
    "node",
]
