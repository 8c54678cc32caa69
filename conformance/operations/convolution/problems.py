"""Shapes and settings of convolutions, as ids spell them."""

from collections.abc import Iterator

# Channels around the widths of vectors and tiles, with every kind of window, step and padding.
VARIED = [
    "2x16x9x11/filters=32/window=3/padding=1",
    "1x64x14x14/filters=64/window=3/padding=1",
    "3x32x7x5/filters=16/window=1",
    "2x64x9x9/filters=128/window=1/stride=2",
    "2x8x17x13/filters=8/window=5/padding=2",
    "1x3x33x31/filters=16/window=7/stride=2/padding=3",
    "2x4x18x18/filters=64/window=3/stride=2/padding=1",
    "1x1x1x1/filters=1/window=1",
    "5x1x12x12/filters=6/window=5",
    "3x5x8x9/filters=7/window=3x2/padding=0x1",
    "2x17x6x7/filters=33/window=3/padding=1",
    "1x129x5x5/filters=65/window=3",
    "2x24x10x10/filters=40/window=2/stride=2",
    "2x16x12x12/filters=1/window=3/padding=1",
    "33x8x4x4/filters=8/window=4",
    "2x256x1x1/filters=264/window=1",
    "1x520x3x3/filters=8/window=3/padding=1",
    "2x32x11x11/filters=32/window=1x7/padding=0x3",
    "2x32x11x11/filters=32/window=7x1/padding=3x0",
    "1x16x20x23/filters=16/window=3/stride=3/padding=1",
    "2x8x23x19/filters=16/window=2x3/stride=5x4",
    "1x8x40x40/filters=8/window=3/stride=17",
    "1x4x24x24/filters=8/window=11/stride=4/padding=2",
    "1x8x21x21/filters=8/window=13/padding=6",
    "2x16x12x12/filters=16/window=3/padding=2/dilation=2",
    "1x32x17x15/filters=16/window=3/stride=2/padding=2/dilation=2",
    "1x16x19x19/filters=24/window=3x4/stride=2x3/padding=1x4/dilation=3x2",
    "1x32x20x20/filters=32/window=3/padding=12/dilation=12",
    "1x16x8x8/filters=16/window=3/padding=36/dilation=36",
    "2x16x9x9/filters=16/window=3/padding=2",
    "1x32x7x9/filters=32/window=5/padding=4",
    "1x32x12x12/filters=32/window=3/padding=8/dilation=4",
    "1x32x9x10/filters=16/window=3/padding=24/dilation=12",
    "1x64x6x21/filters=16/window=7x3/padding=18x3/dilation=3",
    "2x8x5x5/filters=8/window=3/padding=5",
    "1x16x4x6/filters=16/window=1/padding=3x40",
    "1x8x3x3/filters=16/window=2/stride=7/padding=132",
    "2x16x10x10/filters=16/window=3/stride=2/padding_after=1",
    "2x32x8x9/filters=32/window=4/padding=1/padding_after=2",
    "1x16x9x9/filters=8/window=3/padding=2x0/padding_after=0x2",
    "2x3x9x7/filters=5/window=3x2/stride=2x1/padding=3x1/padding_after=0",
    "2x32x9x9/filters=32/window=3/padding=1/groups=2",
    "2x128x7x7/filters=128/window=3/padding=1/groups=32",
    "1x64x9x9/filters=64/window=3/stride=2/padding=1/groups=4",
    "2x48x7x14/filters=24/window=3/padding=1x0/groups=3",
    "2x20x6x6/filters=20/window=3/padding=1/groups=5",
    "2x15x8x8/filters=35/window=2/groups=5",
    "3x96x6x6/filters=48/window=1/groups=6",
    "2x32x9x9/filters=32/window=3/padding=1/groups=32",
    "2x32x9x9/filters=32/window=3/stride=2/groups=32",
    "1x24x15x15/filters=24/window=5/stride=2/padding=2/groups=24",
    "1x16x14x14/filters=16/window=7/padding=3/groups=16",
    "2x7x10x10/filters=21/window=3/padding=2/dilation=2/groups=7",
    "1x8x33x33/filters=8/window=31x3/padding=15x1/groups=8",
    "2x16x100/filters=16/window=3/padding=1",
    "3x3x257/filters=9/window=10/stride=5",
    "1x32x300/filters=32/window=2/padding=64/padding_after=0/dilation=64",
    "2x64x120/filters=64/window=3/padding=32/dilation=16",
    "2x32x90/filters=32/window=4/padding=3/groups=32",
    "1x2x700/filters=4/window=129/padding=64",
    "1x8x70000/filters=8/window=3/padding=1",
    "1x16x5x6x7/filters=16/window=3/padding=1",
    "2x32x4x8x8/filters=32/window=1x3x3/padding=0x1x1",
    "1x3x7x12x12/filters=8/window=3x5x5/stride=1x2x2/padding=1x2x2",
    "2x8x6x6x6/filters=16/window=2/stride=2",
    "1x16x7x7x7/filters=8/window=3/padding=4/dilation=2",
    "1x16x4x5x6/filters=16/window=3/padding=1/groups=16",
    "1x32x5x4x4/filters=16/window=3x1x1/padding=2x0x0/padding_after=0/groups=2",
    "66000x2x1x2/filters=2/window=1x2",
]
# Those that go through every layout and blend.
ORDINARY = [VARIED[0], "3x12x7x6/filters=8/window=3x2/stride=2x1/padding=1x0/groups=2"]
# Those that the default run also gives the engines that compile at run time.
SAMPLED = [
    "2x32x9x11/filters=64/window=3/padding=1",
    "2x64x9x9/filters=32/window=1/stride=2",
    "1x32x17x15/filters=16/window=3/stride=2/padding=2/dilation=2",
    "2x32x9x9/filters=32/window=3/padding=1/groups=32",
    "2x64x120/filters=64/window=3/padding=32/dilation=16",
    "1x16x5x6x7/filters=16/window=3/padding=1",
]
# For real values. Short sums show inputs that were rounded, and long ones a narrow accumulator.
SHORT_SUMS = ["1x8x5x6/filters=8/window=3/padding=1", "2x32x4x4/filters=32/window=1"]
LONG_SUMS = [
    "1x128x8x8/filters=128/window=3/padding=1",
    "8x32x12x12/filters=32/window=3/padding=1",
]
SATURATING = "1x512x6x6/filters=16/window=3"  # in int8
# With their direction and dtype: problems on which a defect was first seen, besides its own case.
ONCE_WRONG = [
    "backward_data/float32/1x128x64x64/filters=64/window=3/padding=24/dilation=12/tf32"
    "/in=nhwc/out=nhwc/engine=precompiled",
    "backward_data/bfloat16/1x48x7x14/filters=24/window=3/padding=1x0/groups=3",
    "backward_filter/float16/1x128x17x8/filters=72/window=4/padding=5x0/stride=2/dilation=2",
]
ONCE_WRONG_AND_SLOW = [
    "backward_data/float32/8x128x65x131/filters=16/window=7/padding=18x9/dilation=3/tf32"
    "/engine=precompiled",
    "backward_filter/float16/1x24x3x3/filters=24/window=3/stride=2/groups=24/in=offset"
    "/engine=61,default",
]
NETWORKS = [
    "1x3x99x99/filters=64/window=11/stride=4/padding=2",
    "1x3x112x112/filters=384/window=16/stride=16",
    "1x96x28x28/filters=96/window=7/padding=3/groups=96",
    "1x144x56x56/filters=144/window=3/stride=2/padding=1/groups=144",
    "1x256x14x14/filters=256/window=3/padding=1/groups=32",
    "1x256x33x33/filters=64/window=3/padding=18/dilation=18",
    "1x64x64x64/filters=128/window=2/stride=2",
    "1x32x16x16x16/filters=32/window=3/padding=1",
    "1x1x160000/filters=32/window=10/stride=5",
    "1x80x3000/filters=128/window=3/padding=1",
    "1x768x149/filters=768/window=128/padding=64/groups=16",
    "1x32x16000/filters=64/window=2/padding=512/padding_after=0/dilation=512",
    "1x64x8192/filters=64/window=11/padding=25/dilation=5",
    "1x128x1024/filters=128/window=3/padding=64/dilation=32",
]
HUGE = [
    "130x64x512x512/filters=8/window=3/stride=2/padding=1",
    "130x8x512x512/filters=64/window=1",
    "1x8x16400x16400/filters=8/window=1x3/padding=0x1",
    "1x16x124x1282x722/filters=16/window=1x3x3",
]


def resnet_50(images: int) -> Iterator[str]:
    """Its 23 distinct layers."""
    layers = [(3, 224, 64, 7, 2), (64, 56, 64, 1, 1), (64, 56, 64, 3, 1), (64, 56, 256, 1, 1)]
    layers.append((256, 56, 64, 1, 1))
    for width, side in (128, 28), (256, 14), (512, 7):
        layers += [(2 * width, 2 * side, width, 1, 1), (width, 2 * side, width, 3, 2)]
        layers += [(width, side, 4 * width, 1, 1), (2 * width, 2 * side, 4 * width, 1, 2)]
        layers += [(4 * width, side, width, 1, 1), (width, side, width, 3, 1)]
    for channels, side, filters, window, stride in layers:
        shape = f"{images}x{channels}x{side}x{side}"
        yield f"{shape}/filters={filters}/window={window}/stride={stride}/padding={window // 2}"
