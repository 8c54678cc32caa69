"""The handle that users get, with every operation's methods."""

from cudnn_ctypes._operations.activation.objects import ActivationMethods
from cudnn_ctypes._operations.convolution.objects import ConvolutionMethods
from cudnn_ctypes._operations.pooling.objects import PoolingMethods
from cudnn_ctypes._operations.softmax.objects import SoftmaxMethods


class Handle(ActivationMethods, ConvolutionMethods, PoolingMethods, SoftmaxMethods):
    """cuDNN's context for one device and one stream. One thread may use it at a time.

    Each method takes cuDNN's arguments in cuDNN's order, and sets its last tensor to
    `alpha * result + beta * output`. A buffer is any GPU array: either a packed one that is
    large enough for its descriptor (slice it for an offset), or the very view described.
    """
