"""Calls as data, and what it takes to launch them with none of the wrapper's guards."""

from cudnn_ctypes._device import capabilities
from cudnn_ctypes._device.array import array_over
from cudnn_ctypes._device.memory import Memory
from cudnn_ctypes._device.tensors import Tensor, Tensors
from cudnn_ctypes._device.views import View
from cudnn_ctypes._execution import compiler
from cudnn_ctypes._execution.tasks import Placement
from cudnn_ctypes._execution.timing import milliseconds
from cudnn_ctypes._graph.calls import GraphCall
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._legacy.calls import Blend, BlendedForm, LegacyCall, Scalar, Workspace
from cudnn_ctypes._legacy.descriptors import Recipe
from cudnn_ctypes._legacy.handle import Call, Launchable, execute
from cudnn_ctypes._operations.activation import calls as activation
from cudnn_ctypes._operations.activation import formulas as activation_formulas
from cudnn_ctypes._operations.activation import functions as activation_functions
from cudnn_ctypes._operations.activation import graph as activation_graph
from cudnn_ctypes._operations.convolution import algorithms as convolution_algorithms
from cudnn_ctypes._operations.convolution import calls as convolution
from cudnn_ctypes._operations.convolution import hazards as convolution_hazards
from cudnn_ctypes._operations.convolution.geometry import Geometry
from cudnn_ctypes._operations.norm import algorithms as norm_algorithms
from cudnn_ctypes._operations.norm import calls as norm
from cudnn_ctypes._operations.pooling import calls as pooling
from cudnn_ctypes._operations.pooling import hazards as pooling_hazards
from cudnn_ctypes._operations.pooling.windows import Windows
from cudnn_ctypes._operations.softmax import calls as softmax
from cudnn_ctypes._operations.softmax import hazards as softmax_hazards

__all__ = [
    "Blend",
    "BlendedForm",
    "Call",
    "Engine",
    "Geometry",
    "GraphCall",
    "Launchable",
    "LegacyCall",
    "Memory",
    "Placement",
    "Recipe",
    "Scalar",
    "Tensor",
    "Tensors",
    "View",
    "Windows",
    "Workspace",
    "activation",
    "activation_formulas",
    "activation_functions",
    "activation_graph",
    "array_over",
    "capabilities",
    "compiler",
    "convolution",
    "convolution_algorithms",
    "convolution_hazards",
    "execute",
    "milliseconds",
    "norm",
    "norm_algorithms",
    "pooling",
    "pooling_hazards",
    "softmax",
    "softmax_hazards",
]
