"""Other libraries' arrays, streams and CUDA graphs, on a real GPU."""

import gc
import os

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._device import cuda, memory

pytestmark = pytest.mark.gpu
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
X = np.random.default_rng(0).normal(size=(4, 6, 8)).astype(np.float32)
SLOW = 200_000_000  # GPU cycles: about 0.1 s


def spin(cupy):
    """Keep CuPy's current stream busy."""
    code = f"void spin() {{ for (long long t = clock64(); clock64() - t < {SLOW};); }}"
    cupy.RawKernel(f'extern "C" __global__ {code}', "spin")((1,), (1,), ())


def test_cupy(cupy):
    x = cupy.asarray(X)
    for view in x, x.T, x[::-1, 1:, ::-2], cupy.broadcast_to(x[:1, :, :1], X.shape), x[:0]:
        y = cudnn.activation(view, "relu")
        assert type(y) is cupy.ndarray
        assert_array_equal(y.get(), view.get().clip(0))
    pool = cupy.get_default_memory_pool()
    used, y = pool.used_bytes(), cudnn.bind(cudnn.softmax, x.T)()
    assert (y.strides, pool.used_bytes() > used) == (x.T.strides, True)
    own = cudnn.to_device(X)
    assert cupy.from_dlpack(own).data.ptr == cupy.asarray(own).data.ptr == own.pointer
    assert cudnn.activation(x, "relu", out=x) is x
    assert_array_equal(x.get(), X.clip(0))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8"])
def test_torch(torch, dtype):
    x = torch.tensor(X * 9, device="cuda").to(getattr(torch, dtype))
    for view in x, x.permute(2, 0, 1), x[1:, ::2], x[:1].expand(5, 6, 8), x.unfold(2, 3, 1), x[:0]:
        used = torch.cuda.memory_allocated()
        y = cudnn.activation(view, "relu")
        assert torch.cuda.memory_allocated() >= used + y.nbytes
        assert type(y) is torch.Tensor and torch.equal(y, view.relu())
        del y
    own = cudnn.activation(x, "relu", out=cudnn.DeviceArray(x.shape, dtype))
    back, pointer = torch.from_dlpack(own), own.pointer
    del own
    assert back.data_ptr() == pointer and torch.equal(back, x.relu())


def test_torch_tensors_that_must_be_refused(torch):
    x = torch.ones(3, device="cuda")
    weight = torch.nn.Parameter(x.clone())
    assert_array_equal(cudnn.activation(weight, "relu").cpu(), [1, 1, 1])
    with pytest.raises(ValueError, match="read-only"):
        cudnn.activation(x, "relu", out=weight)
    with pytest.raises(ValueError, match="resolve_neg"):
        cudnn.activation(torch.complex(x, x).conj().imag, "relu")
    with pytest.raises(TypeError, match="not on a GPU"):
        cudnn.activation(x.cpu(), "relu")
    with pytest.raises(TypeError, match="dtype must be"):
        cudnn.activation(x.int(), "relu")


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling_is_pytorchs(torch, ceil_mode):
    x = torch.randn(2, 3, 10, 13, device="cuda", requires_grad=True)
    options = {"stride": (2, 3), "padding": 1, "ceil_mode": ceil_mode}
    y = torch.nn.functional.avg_pool2d(x, 3, **options)
    (dx,) = torch.autograd.grad(y, x, y)
    ours = cudnn.pool(x, "average_include_padding", 3, **options)
    torch.testing.assert_close(ours, y)
    ours = cudnn.pool_backward(y, x, y, "average_include_padding", 3, **options)
    torch.testing.assert_close(ours, dx)


def test_numba():
    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    x = cuda.to_device(X, stream=stream)
    y = cudnn.activation(x[1:, ::2], "relu")
    back = cuda.as_cuda_array(y)
    assert back.__cuda_array_interface__["data"][0] == y.pointer
    assert_array_equal(back.copy_to_host(), X[1:, ::2].clip(0))
    cudnn.activation(x, "relu", out=x)
    assert_array_equal(x.copy_to_host(), X.clip(0))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(dtype):
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray(X, dtype)
    for y in cudnn.activation(x, "relu"), cudnn.bind(cudnn.activation, x, "relu")():
        back = jnp.from_dlpack(y)
        assert back.unsafe_buffer_pointer() == y.pointer
        assert bool((back == jnp.maximum(x, 0)).all())
    with pytest.raises(ValueError, match="read-only"):
        cudnn.activation(x, "relu", out=x)


def test_a_slow_jax_producer():
    jax = pytest.importorskip("jax")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, v: jax.numpy.roll(v, 7) + 1, x))
    slow(jax.numpy.ones(2**25)).block_until_ready()
    y = cudnn.activation(slow(jax.numpy.zeros(2**25)), "relu", stream=side_stream())
    assert (y.numpy() == 300).all()


def side_stream():
    with cuda.device().active():
        return int(cuda.call("cuStreamCreate", 1))  # non-blocking


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("bound", [False, True])
def test_a_slow_torch_producer_on_a_side_stream(torch, named, bound):
    x, out = torch.zeros(2, 1000, device="cuda")
    options = {"out": out, "stream": torch.cuda.Stream() if named else None}
    step = cudnn.bind(cudnn.activation, x, "relu", **options)
    call = step if bound else lambda: cudnn.activation(x, "relu", **options)
    for value in 1, 2:  # the first round loads kernels, which waits for the device
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(SLOW)
            x.fill_(value)
            assert call().sum().item() == value * 1000


def test_a_slow_cupy_producer_and_a_torch_consumer(cupy, torch):
    for value in 1, 2:
        x = cupy.zeros(1000, "f")
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            spin(cupy)
            x.fill(value)
            y = cudnn.activation(x, "relu", out=cudnn.DeviceArray(1000, "f"))
        with torch.cuda.stream(torch.cuda.Stream()):
            assert torch.from_dlpack(y).sum().item() == value * 1000


def test_an_inputs_memory_is_not_reused_while_a_kernel_needs_it(torch):
    side, y = torch.cuda.Stream(), cudnn.DeviceArray(1000, "float32")
    for _ in range(2):
        x = torch.ones(1000, device="cuda")
        address = x.data_ptr()
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW)
        cudnn.activation(x, "relu", out=y, stream=side)
        del x
        reuse = torch.full((1000,), 5.0, device="cuda")
        assert reuse.data_ptr() == address
        assert (y.numpy() == 1).all()


def test_a_results_memory_is_not_reused_while_a_consumer_needs_it(torch):
    ones, fives = (cudnn.to_device(np.full(1000, value, "f")) for value in (1, 5))
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            taken = torch.from_dlpack(cudnn.activation(ones, "relu"))
            torch.cuda._sleep(SLOW)
            total = taken.sum()
            del taken
            later = [cudnn.activation(fives, "relu") for _ in range(4)]
            assert total.item() == 1000
        assert later[-1].numpy()[0] == 5


def test_a_million_calls_over_changing_shapes_leak_nothing():
    x = cudnn.to_device(np.ones((400, 400), "f"))
    sizes = iter(np.ndindex(400, 400))

    def used_after(shapes):
        for _ in range(shapes):
            rows, columns = next(sizes)
            view = x[: rows + 1, : columns + 1]
            y = cudnn.softmax(view)
            for _ in range(99):
                cudnn.activation(y, "relu", out=y)
        gc.collect()
        cuda.call("cuCtxSynchronize")
        pool = memory._pool(0)
        attribute = cuda.driver().CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
        on_gpu = int(cuda.call("cuMemPoolGetAttribute", pool, attribute))
        return np.array([psutil.Process().memory_info().rss, on_gpu])

    warm = used_after(1500)
    assert (used_after(10_000) - warm < 2**23).all()


CHANGES = {
    "transposed": lambda x, torch: x.t_(),
    "grown": lambda x, torch: x.resize_(64, 64),
    "moved": lambda x, torch: x.resize_(4096).resize_(8, 8),
    "set": lambda x, torch: x.set_(torch.randn_like(x)),
    "data": lambda x, torch: setattr(x, "data", torch.randn_like(x)),
    "retyped": lambda x, torch: setattr(x, "data", x.view(torch.float16)[:, ::2]),
    "on the host": lambda x, torch: setattr(x, "data", x.cpu()),
    "emptied": lambda x, torch: x.untyped_storage().resize_(0),
    "shrunk": lambda x, torch: x.untyped_storage().resize_(0).resize_(16),
    "differentiable": lambda x, torch: x.requires_grad_(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_step_is_right_or_raises_whatever_was_done_to_its_tensor(torch, change):
    x = torch.randn(8, 8, device="cuda")
    step = cudnn.bind(cudnn.softmax, x, out=x)
    step()
    CHANGES[change](x, torch)
    if change in ("moved", "set", "data"):
        expected = x.softmax(-1)
        torch.testing.assert_close(step(), expected)
    else:
        with pytest.raises(cudnn.Error):
            step()


def test_a_step_notices_changes_to_other_libraries_arrays(cupy):
    jnp = pytest.importorskip("jax.numpy")
    for x, change in (
        (cupy.ones((4, 6), "f"), lambda x: setattr(x, "shape", (6, 4))),
        (cupy.ones((4, 6), "f"), lambda x: x.data.mem.free()),
        (jnp.ones((4, 6)), lambda x: x.delete()),
    ):
        step = cudnn.bind(cudnn.softmax, x)
        step()
        change(x)
        with pytest.raises(cudnn.ArgumentError, match="a bound array has"):
            step()


@pytest.mark.parametrize("way", ["one-shot", "bound", "handle"])
def test_autograd_notices_a_write(torch, way):
    weight, saved = torch.ones(2, 1, 1, 1, 4, device="cuda")
    desc, relu = cudnn.TensorDescriptor(saved.shape, "float32"), cudnn.ActivationDescriptor("relu")
    weight, saved = weight.clone().requires_grad_(), saved.clone()
    write = {
        "one-shot": lambda: cudnn.activation(saved, "relu", out=saved),
        "bound": cudnn.bind(cudnn.activation, saved, "relu", out=saved),
        "handle": lambda: cudnn.Handle().activation_forward(relu, desc, saved, desc, saved),
    }[way]
    for _ in range(2):
        loss = (weight * saved).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        x = -torch.ones(3, device="cuda")
        assert not cudnn.activation(x, "relu", out=x).any()
