"""Short training runs of common models, for `audit` to check. None needs any download.

`python benchmarks/programs.py NAME [float32]`. They need a GPU, and PyTorch with torchvision, timm
and transformers, or JAX. PyTorch's run in bfloat16 unless told otherwise.
"""

import sys

STEPS = 2


def resnet50():
    import torchvision

    return torchvision.models.resnet50(), _images(32, 224)


def unet():
    import torch
    from torch import nn

    def block(channels, filters):
        layers = []
        for width in channels, filters:
            layers += nn.Conv2d(width, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU()
        return nn.Sequential(*layers)

    class Level(nn.Module):
        def __init__(self, channels, width, depth):
            super().__init__()
            self.down, self.up = block(channels, width), block(2 * width, width)
            inner = Level(width, 2 * width, depth - 1) if depth else block(width, 2 * width)
            upsample = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, upsample)

        def forward(self, x):
            x = self.down(x)
            return self.up(torch.cat([x, self.inner(x)], 1))

    return nn.Sequential(Level(3, 32, 3), nn.Conv2d(32, 2, 1)), _images(8, 256)


def vit():
    import timm

    return timm.create_model("vit_small_patch16_224"), _images(32, 224)


def gpt2():
    import torch
    import transformers

    config = transformers.GPT2Config(n_layer=4, n_head=8, n_embd=512)
    return transformers.GPT2Model(config), torch.randint(config.vocab_size, (8, 512), device="cuda")


def _images(count, size):
    import torch

    return torch.randn(count, 3, size, size, device="cuda")


def train(model, batch, is_bfloat16):
    import torch

    optimizer = torch.optim.SGD(model.cuda().parameters(), lr=1e-3)
    for _ in range(STEPS):
        with torch.autocast("cuda", torch.bfloat16, enabled=is_bfloat16):
            output = model(batch)
        loss = getattr(output, "last_hidden_state", output).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"loss {loss.item():.4f}")


def jax_cnn():
    import jax
    import jax.numpy as jnp

    def loss(layers, x):
        for depth, (w, bias) in enumerate(layers):
            stride, axes = (1 + depth % 2,) * 2, ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, w, stride, "SAME", dimension_numbers=axes)
            x = jax.nn.relu(x + bias)
        return jnp.square(x).mean()

    key, widths = jax.random.key(0), [(3, 32), (32, 64), (64, 64), (64, 128)]
    layers = [(jax.random.normal(key, (3, 3, *pair)) / 16, jnp.zeros(pair[1])) for pair in widths]
    images, step = jax.random.normal(key, (32, 64, 64, 3)), jax.jit(jax.value_and_grad(loss))
    for _ in range(STEPS):
        value, gradients = step(layers, images)
        layers = jax.tree.map(lambda old, slope: old - 1e-3 * slope, layers, gradients)
        print(f"loss {value:.4f}")


TORCH_MODELS = {model.__name__: model for model in (resnet50, unet, vit, gpt2)}

if __name__ == "__main__":
    if sys.argv[1] == "jax_cnn":
        jax_cnn()
    else:
        train(*TORCH_MODELS[sys.argv[1]](), is_bfloat16="float32" not in sys.argv)
