"""A dilated convolution in plain PyTorch. With cuDNN 9.19 on an H100, its input gradient is wrong.

It exits with 1 if the GPU and the CPU disagree. All values are small integers, so both are exact.
"""

import sys

import torch


def input_gradient(x, w, dy):
    x = x.clone().requires_grad_()
    torch.nn.functional.conv2d(x, w, padding=(18, 9), dilation=3).backward(dy)
    return x.grad.cpu()


torch.manual_seed(0)
shapes = (8, 128, 65, 131), (16, 128, 7, 7), (8, 16, 83, 131)
tensors = [torch.randint(-1, 2, shape).float() for shape in shapes]
wrong = (input_gradient(*(t.cuda() for t in tensors)) - input_gradient(*tensors)).abs() > 0.5
print(f"{wrong.sum():,} of {wrong.numel():,} elements of the input gradient are wrong")
sys.exit(int(wrong.any()))
