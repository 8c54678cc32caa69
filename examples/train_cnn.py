"""Train a small CNN on CuPy arrays: `python examples/train_cnn.py`.

It learns which of four ways the stripes in a noisy image run. The first step binds each of its
calls, and the later ones only launch them.
"""

import operator

import cupy as cp

import cudnn_ctypes as cudnn

BATCH, SIDE, CLASSES, RATE = 64, 16, 4, 0.05
random = cp.random.default_rng(0)


def batch():
    """Images, and for each a 1 in the place of its class."""
    labels = random.integers(0, CLASSES, BATCH)
    rows, columns = cp.indices((SIDE, SIDE))
    directions = cp.stack([rows, columns, rows + columns, rows - columns])
    stripes = cp.sin(directions[labels] + random.uniform(0, 7, (BATCH, 1, 1)))
    images = (stripes + random.standard_normal(stripes.shape))[:, None]
    return images.astype("float32"), cp.eye(CLASSES, dtype="float32")[labels][..., None, None]


class Layer:
    """A convolution with a bias, and but for the last layer a ReLU and a max pooling after it."""

    def __init__(self, channels, filters, window, is_last=False):
        w = random.standard_normal((filters, channels, window, window), dtype="float32")
        self.w, self.bias = w * (channels * window**2) ** -0.5, cp.zeros(filters, "float32")
        self.is_last, self.padding = is_last, 0 if is_last else window // 2

    def forward(self, call, x):
        fused = {"bias": self.bias, "activation": None if self.is_last else "relu"}
        self.x, self.y = x, call(cudnn.convolution, x, self.w, padding=self.padding, **fused)
        self.pooled = self.y if self.is_last else call(cudnn.pool, self.y, "max", 2)
        return self.pooled

    def backward(self, call, dy, is_first):
        """Take one step down the gradient, and return the gradient of the input."""
        x, w, pooled, padding, dx = self.x, self.w, self.pooled, self.padding, None
        if not self.is_last:  # ReLU commutes with the maximum, and has less to do after it
            dy = call(cudnn.activation_backward, dy, pooled, pooled, "relu")
            dy = call(cudnn.pool_backward, dy, self.y, pooled, "max", 2)
        if not is_first:
            dx = call(cudnn.convolution_backward_data, dy, w, x.shape, padding=padding)
        descent = {"padding": padding, "alpha": -RATE, "beta": 1, "out": w}
        call(cudnn.convolution_backward_filter, dy, x, w.shape, **descent)
        # The bias's gradient sums all images and pixels: one window, with those as its two axes.
        planes = dy.reshape(1, BATCH, len(w), -1).swapaxes(1, 2)
        descent = {
            "alpha": -RATE * dy.size / len(w),
            "beta": 1,
            "out": self.bias[None, :, None, None],
        }
        call(cudnn.pool, planes, "average_include_padding", planes.shape[2:], **descent)
        return dx


def network():
    return [Layer(1, 16, 3), Layer(16, 32, 3), Layer(32, CLASSES, SIDE // 4, is_last=True)]


def step(layers, x, targets, call=operator.call):
    """Learn from one batch by its cross-entropy, and return the scores from before that."""
    for layer in layers:
        x = layer.forward(call, x)
    y = call(cudnn.softmax, x, 1, algorithm="log")
    gradient = call(cudnn.softmax_backward, targets, y, 1, algorithm="log", alpha=-1 / BATCH)
    for layer in reversed(layers):
        gradient = layer.backward(call, gradient, is_first=layer is layers[0])
    return x


def bound_step(layers, x, targets):
    """Take one step. Return its scores, and the calls that repeat it on the same arrays."""
    calls = []

    def bind_and_call(function, *arguments, **keywords):
        calls.append(cudnn.bind(function, *arguments, **keywords))
        return calls[-1]()

    return step(layers, x, targets, bind_and_call), calls


def train(steps=200):
    """Return the share of the last batch that the network got right, before it learned from it."""
    x, targets = batch()
    scores, calls = bound_step(network(), x, targets)
    for _ in range(steps - 1):
        x[...], targets[...] = batch()
        for call in calls:
            call()
    return float((scores.argmax(1) == targets.argmax(1)).mean())


if __name__ == "__main__":
    print(f"accuracy {train():.2f}")
