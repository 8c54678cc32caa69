"""Train a small CNN on CuPy arrays: `python examples/train_cnn.py`.

It learns which of four ways the stripes in a noisy image run.
"""

import cupy as cp

import cudnn_ctypes as cudnn

BATCH, SIDE, CLASSES = 64, 16, 4
random = cp.random.default_rng(0)


def batch():
    labels = random.integers(0, CLASSES, BATCH)
    rows, columns = cp.indices((SIDE, SIDE))
    directions = cp.stack([rows, columns, rows + columns, rows - columns])
    stripes = cp.sin(directions[labels] + random.uniform(0, 7, (BATCH, 1, 1)))
    return (stripes + random.standard_normal(stripes.shape))[:, None].astype("float32"), labels


class Layer:
    """A convolution with a bias, and perhaps a ReLU and a max pooling after it."""

    def __init__(self, channels, filters, window, is_last=False):
        w = random.standard_normal((filters, channels, window, window), dtype="float32")
        self.w, self.bias = w * (channels * window**2) ** -0.5, cp.zeros(filters, "float32")
        self.is_last, self.padding = is_last, 0 if is_last else window // 2

    def forward(self, x):
        self.x, activation = x, None if self.is_last else "relu"
        self.y = cudnn.convolution(
            x, self.w, padding=self.padding, bias=self.bias, activation=activation
        )
        self.pooled = self.y if self.is_last else cudnn.pool(self.y, "max", 2)
        return self.pooled

    def backward(self, dy, rate):
        """Take one step down the gradient, and return the gradient of the input."""
        if not self.is_last:
            dy = cudnn.pool_backward(dy, self.y, self.pooled, "max", 2)
            dy = cudnn.activation_backward(dy, self.y, self.y, "relu")
        dx = cudnn.convolution_backward_data(dy, self.w, self.x.shape, padding=self.padding)
        cudnn.convolution_backward_filter(
            dy, self.x, self.w.shape, padding=self.padding, alpha=-rate, beta=1, out=self.w
        )
        self.bias -= rate * dy.sum((0, 2, 3))
        return dx


def train(steps=200, rate=0.05):
    """Return the share of the last batch that the network got right, before it learned from it."""
    layers = [Layer(1, 16, 3), Layer(16, 32, 3), Layer(32, CLASSES, SIDE // 4, is_last=True)]
    for _ in range(steps):
        x, labels = batch()
        for layer in layers:
            x = layer.forward(x)
        gradient = cudnn.softmax(x, 1)  # of the cross-entropy, once the labels are taken off
        gradient[cp.arange(BATCH), labels] -= 1
        gradient /= BATCH
        for layer in reversed(layers):
            gradient = layer.backward(gradient, rate)
    return float((x[:, :, 0, 0].argmax(1) == labels).mean())


if __name__ == "__main__":
    print(f"accuracy {train():.2f}")
