"""Softmax's legacy calls. Their settings are an algorithm and a mode."""

from cudnn_ctypes import raw
from cudnn_ctypes._legacy.calls import BlendedForm

ALGORITHMS: dict[str, int] = {
    "accurate": raw.CUDNN_SOFTMAX_ACCURATE,
    "log": raw.CUDNN_SOFTMAX_LOG,
    "fast": raw.CUDNN_SOFTMAX_FAST,
}
MODES: dict[str, int] = {
    "channel": raw.CUDNN_SOFTMAX_MODE_CHANNEL,
    "instance": raw.CUDNN_SOFTMAX_MODE_INSTANCE,
}
FORMS = {
    "forward": BlendedForm("cudnnSoftmaxForward", ("x", "out")),
    "backward": BlendedForm("cudnnSoftmaxBackward", ("y", "dy", "out")),
}
