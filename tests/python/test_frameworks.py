"""The real PyTorch, CuPy and JAX."""

import contextlib
import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xferplan
from support import LARGE, address_of, assert_same, noise

# A kernel that spins so long is still running when the next Python lines have run.
CYCLES = 100_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def older_torch(torch, monkeypatch):
    monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__", raising=False)
    return torch


@pytest.fixture
def cupy(real_gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


class Torch:
    def __init__(self, torch):
        self.take = torch.from_dlpack
        self.up = lambda host: torch.from_numpy(host).cuda()
        self.down = lambda tensor: tensor.cpu().numpy()
        self.side_stream = lambda: torch.cuda.stream(torch.cuda.Stream())
        self.stall = lambda: torch.cuda._sleep(CYCLES)
        self.clone = torch.clone


class Cupy:
    def __init__(self, cupy):
        self.take, self.up, self.down, self.clone = cupy.from_dlpack, cupy.array, cupy.asnumpy, cupy.copy
        self.side_stream = lambda: cupy.cuda.Stream(non_blocking=True)
        body = f"for (long end = clock64() + {CYCLES}; clock64() < end;);"
        spin = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {body} }}', "spin")
        self.stall = lambda: spin((1,), (1,), ())


class Jax:
    def __init__(self, jax):
        self.take, self.up, self.down = jax.dlpack.from_dlpack, jax.device_put, np.asarray


def adapter(request):
    request.getfixturevalue("real_gpu")
    kind = {"torch": Torch, "older_torch": Torch, "cupy": Cupy, "jax": Jax}[request.param]
    return kind(request.getfixturevalue(request.param))


@pytest.fixture(params=["torch", "cupy", "jax"])
def any_framework(request):
    return adapter(request)


@pytest.fixture(params=["torch", "older_torch", "cupy"])
def framework(request):
    return adapter(request)


@pytest.fixture(params=["default stream", "side stream"])
def stream(request, framework):
    with framework.side_stream() if request.param == "side stream" else contextlib.nullcontext():
        # The first launch of a kernel may wait for the GPU, and so hide a missing wait.
        warm = framework.clone(framework.up(np.zeros(LARGE, np.uint8)))
        warm += 1
        framework.stall()
        framework.down(warm)
        yield


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (5, 7), (LARGE // 4,)])
def test_both_ways(any_framework, shape):
    values = noise(shape, "i4")
    assert_same(any_framework.down(any_framework.take(xferplan.to_device(values))), values)
    assert_same(xferplan.to_host(any_framework.up(values)), values)


def test_from_dlpack_does_not_copy(any_framework):
    memory = xferplan.to_device(noise(1000))
    taken = any_framework.take(memory)
    jax_address = getattr(taken, "unsafe_buffer_pointer", None)
    assert (jax_address() if jax_address else address_of(taken)) == address_of(memory)


def test_from_dlpack_follows_a_queued_copy(any_framework, torch):
    values = noise(LARGE)
    memory = xferplan.to_device(np.zeros_like(values))
    torch.cuda._sleep(CYCLES)
    xferplan.copy_async(memory, values)
    with getattr(any_framework, "side_stream", contextlib.nullcontext)():
        assert_same(any_framework.down(any_framework.take(memory)), values)


def test_strided_views(framework):
    values, expected = noise((60, 40), "f4"), np.zeros((40, 120), "f4")
    on_gpu = framework.up(expected)
    xferplan.copy(on_gpu[:, ::2].T, values[::-1])
    expected[:, ::2] = values[::-1].T
    assert_same(framework.down(on_gpu), expected)
    assert_same(xferplan.to_host(on_gpu.T[10:]), expected.T[10:])


@pytest.mark.parametrize("size", [8, LARGE])
def test_copies_follow_pending_work(framework, stream, size):
    on_gpu, values = framework.up(np.zeros(size, np.uint8)), noise(size)
    framework.stall()
    on_gpu += 1
    assert (xferplan.to_host(on_gpu) == 1).all()
    framework.stall()
    on_gpu += 1
    xferplan.copy(on_gpu, values)
    assert_same(framework.down(on_gpu), values)


@pytest.mark.parametrize("size", [8, LARGE])
def test_async_copies_take_their_place_in_the_stream(framework, stream, size):
    on_gpu, values, back = framework.up(np.zeros(size, np.uint8)), noise(size), np.zeros(size, np.uint8)
    xferplan.copy_async(on_gpu, back).wait()
    framework.stall()
    up = xferplan.copy_async(on_gpu, values)
    assert not up.done()
    on_gpu += 1
    xferplan.copy_async(back, on_gpu).wait()
    assert_same(back, values + 1)


def test_freeing_waits_for_the_frameworks_stream(framework, stream):
    values = noise(LARGE)
    taken = framework.take(xferplan.to_device(values))
    framework.stall()
    kept = framework.clone(taken)
    del taken
    _reusing_the_memory = xferplan.to_device(np.zeros_like(values))
    assert_same(framework.down(kept), values)


def test_between_frameworks_in_their_own_streams(torch, cupy):
    first, second = Torch(torch), Cupy(cupy)
    with first.side_stream(), second.side_stream():
        tensor, array = first.up(np.zeros(LARGE, np.uint8)), second.up(np.zeros(LARGE, np.uint8))
        first.stall()
        tensor += 1
        xferplan.copy_async(array, tensor)
        second.stall()
        transfer = xferplan.copy_async(array, tensor)
        tensor += 1
        transfer.wait()
        assert (second.down(array) == 1).all()


@pytest.fixture(params=["cpu", "cuda"])
def torch_device(request):
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
    return request.param


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float4_e2m1fn_x2", "bool", "complex64"])
def test_torch_dtypes(torch, torch_device, dtype):
    raw = torch.from_numpy(noise(64) % 2)
    src = raw.view(getattr(torch, dtype))
    middle, back = torch.empty_like(src, device=torch_device), torch.empty_like(src)
    xferplan.copy(middle, src)
    xferplan.copy(back, middle)
    assert torch.equal(back.view(torch.uint8), raw)
    with pytest.raises(TypeError, match=f"float16 and src has {dtype}"):
        xferplan.copy(torch.empty(src.shape, dtype=torch.float16), middle)


def test_torch_dtypes_that_numpy_lacks(torch):
    with pytest.raises(TypeError, match="NumPy has no dtype float4_e2m1fn_x2"):
        xferplan.to_host(torch.empty(4, dtype=torch.float4_e2m1fn_x2))


def test_torch_parameters(any_torch, torch_device):
    parameter = any_torch.nn.Parameter(any_torch.zeros(5, device=torch_device))
    xferplan.copy(parameter, np.ones(5, "f4"))
    assert parameter.tolist() == [1] * 5


def test_torch_tensors_whose_memory_is_not_their_values(torch, torch_device):
    numbers = torch.ones(3, dtype=torch.complex64, device=torch_device)
    for lazy in (numbers.conj(), numbers.conj().imag):
        with pytest.raises(ValueError, match="resolve_conj"):
            xferplan.to_host(lazy)
    with pytest.raises(ValueError, match="overlaps itself"):
        xferplan.copy(numbers[:1].expand(3), numbers)


@pytest.fixture(params=["torch", "older_torch"])
def any_torch(request):
    return request.getfixturevalue(request.param)


NOT_DENSE = {
    "sparse": lambda torch, dense: dense.to_sparse(),
    "csr": lambda torch, dense: dense.to_sparse_csr(),
    "meta": lambda torch, dense: dense.to("meta"),
    "mkldnn": lambda torch, dense: dense.cpu().to_mkldnn(),
    "nested": lambda torch, dense: torch.nested.nested_tensor([dense, dense[1:]]),
    "jagged": lambda torch, dense: torch.nested.nested_tensor([dense, dense[1:]], layout=torch.jagged),
    "quantized": lambda torch, dense: torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8),
    "zero": lambda torch, dense: torch._efficientzerotensor(3, device=dense.device),
    "conjugate": lambda torch, dense: torch.complex(dense, dense).conj(),
    "negative": lambda torch, dense: torch.complex(dense, dense).conj().imag,
}


@pytest.mark.filterwarnings("ignore")  # PyTorch calls several of them prototypes, or deprecated.
@pytest.mark.parametrize("kind", NOT_DENSE)
def test_torch_tensors_that_are_not_dense(any_torch, torch_device, kind):
    tensor = NOT_DENSE[kind](any_torch, any_torch.ones(3, 4, device=torch_device))
    with pytest.raises(BufferError):
        xferplan.to_host(tensor)


@pytest.mark.parametrize("offset", [0, 4, 1 << 20])
@pytest.mark.parametrize("bytes_left", [0, 4])
def test_torch_views_of_freed_storage(any_torch, torch_device, offset, bytes_left):
    whole = any_torch.ones(offset + 8, device=torch_device)
    view = whole[offset:]
    whole.untyped_storage().resize_(bytes_left)
    with pytest.raises(BufferError):
        xferplan.to_host(view)
    with pytest.raises(BufferError):
        xferplan.copy(view, np.ones(8, "f4"))


def test_a_parameter_may_move_to_the_gpu_during_its_upload(any_torch, real_gpu):
    parameter = any_torch.nn.Parameter(any_torch.full((32 << 20,), 7.0))
    on_gpu = any_torch.empty_like(parameter, device="cuda")
    xferplan.prepare()
    any_torch.cuda._sleep(6 * CYCLES)
    transfer = xferplan.copy_async(on_gpu, parameter)
    parameter.data = on_gpu
    transfer.wait()
    assert (on_gpu == 7).all()


def test_a_parameter_may_move_to_the_host_during_its_download(any_torch, real_gpu):
    parameter = any_torch.nn.Parameter(any_torch.full((32 << 20,), 7.0, device="cuda"))
    on_host = any_torch.empty_like(parameter, device="cpu")
    xferplan.prepare()
    any_torch.cuda.synchronize()
    with any_torch.cuda.stream(any_torch.cuda.Stream()):
        any_torch.cuda._sleep(6 * CYCLES)
        transfer = xferplan.copy_async(on_host, parameter)
    parameter.data = on_host
    _reusing_the_memory = any_torch.full((32 << 20,), 1.0, device="cuda")
    transfer.wait()
    assert (on_host == 7).all()


def test_a_deleted_jax_array_lasts_for_its_transfer(jax, torch, real_gpu):
    values, result = noise(LARGE), np.zeros(LARGE, np.uint8)
    array = jax.device_put(values).block_until_ready()
    torch.cuda._sleep(6 * CYCLES)
    transfer = xferplan.copy_async(result, array)
    array.delete()
    _reusing_the_memory = jax.device_put(np.zeros_like(values)).block_until_ready()
    transfer.wait()
    assert_same(result, values)


def test_finished_transfers_are_released_beside_a_stalled_stream(torch, real_gpu):
    stalled, busy = (torch.empty(LARGE, dtype=torch.uint8, device="cuda") for _ in range(2))
    values, src = noise(LARGE), noise(LARGE).copy()
    alive = weakref.ref(src)
    xferplan.prepare()
    xferplan.to_host(busy)  # Frees earlier tests' arrays now, since doing so later would wait out the stall.
    gc.collect()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20 * CYCLES)
        pending = xferplan.copy_async(stalled, values)
    xferplan.copy_async(busy, src)
    del src
    xferplan.to_host(busy)
    assert alive() is None
    pending.wait()


def test_a_torch_tensor_on_a_gpu_that_is_not_current(any_torch, real_gpu):
    if any_torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert xferplan.to_host(any_torch.arange(3, device="cuda:1")).tolist() == [0, 1, 2]
    assert any_torch.cuda.current_device() == 0


def test_torch_pinned_tensors(torch, real_gpu):
    values = noise(LARGE)
    assert_same(xferplan.to_host(xferplan.to_device(torch.from_numpy(values).pin_memory())), values)


def test_cupy_reversed_and_managed(cupy):
    values = noise((50, 30), "f4")
    assert_same(xferplan.to_host(cupy.array(values)[::-1, ::-2]), values[::-1, ::-2])
    managed = cupy.ndarray(values.shape, values.dtype, cupy.cuda.malloc_managed(values.nbytes))
    xferplan.copy(managed, values)
    assert_same(managed.get(), values)


def test_a_graph_holds_only_async_copies(cupy):
    on_gpu, host = cupy.arange(1000, dtype="i4"), np.zeros(1000, "i4")
    with xferplan.pin(host), cupy.cuda.Stream() as stream:
        stream.begin_capture()
        xferplan.copy_async(host, on_gpu)
        graph = stream.end_capture()
        on_gpu += 1
        graph.launch()
        stream.synchronize()
        assert_same(host, np.arange(1, 1001, dtype="i4"))

        stream.begin_capture()
        with pytest.raises(xferplan.Error, match="only copy_async"):
            xferplan.to_host(on_gpu)
        stream.end_capture()


def in_a_new_thread(function):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("size", [8, LARGE])
def test_another_thread_copies_during_a_capture(torch, real_gpu, size):
    values, count, graph = noise(size), torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    count += 1
    xferplan.to_host(count)  # Frees earlier tests' arrays.
    gc.collect()

    def load():
        memory = xferplan.to_device(values)
        return memory, xferplan.to_host(memory)

    with torch.cuda.graph(graph, capture_error_mode="global"):
        count += 1
        _freed_after_the_capture, back = in_a_new_thread(load)
    graph.replay()
    assert count.item() == 2
    assert_same(back, values)


def test_a_captured_copy_frees_no_array(cupy):
    dst, src = cupy.zeros(8, "u1"), cupy.ones(8, "u1")
    gc.collect()
    xferplan.copy_async(xferplan.to_device(noise(8)), src)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        xferplan.copy_async(dst, src)
        graph = stream.end_capture()
        graph.launch()
        assert dst.get().all()


def test_a_host_source_that_is_read_first_follows_the_legacy_stream(cupy):
    values, host, stall = noise(LARGE), np.zeros(LARGE, np.uint8), Cupy(cupy).stall
    first, second, third = map(cupy.array, [values, host, host])
    blocking = cupy.cuda.Stream()
    xferplan.to_host(first)  # Frees earlier tests' arrays now, since doing so later would wait out the stall.
    with xferplan.pin(host):
        stall()
        xferplan.copy_async(host, first)
        with blocking:
            xferplan.copy([second, host], [host, third])
    assert_same(second.get(), values)


def test_a_thread_without_a_context_is_left_without(real_gpu):
    memory, context = xferplan.to_device(noise(8)), ctypes.c_void_p()

    def copy_and_ask():
        xferplan.copy(memory, noise(8))
        return ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))

    assert (in_a_new_thread(copy_and_ask), context.value) == (0, None)


def test_jax_arrays_are_read_only(jax):
    array = jax.numpy.arange(3, dtype="bfloat16")
    assert_same(xferplan.to_host(array), np.asarray(array))
    with pytest.raises(ValueError, match="dst is read-only"):
        xferplan.copy(array, array)


def test_copies_follow_jaxs_pending_work(jax, real_gpu):
    count = jax.jit(lambda start: jax.lax.fori_loop(0, 2000, lambda _, total: total + 1, start))
    for start in range(2):
        assert (
            xferplan.to_host(count(jax.device_put(np.full(LARGE // 4, start, "i4")))) == start + 2000
        ).all()


def test_the_command_stages_the_copies_of_an_unchanged_script(torch, real_gpu, monkeypatch):
    monkeypatch.setenv("XFERPLAN_LOG", "1")
    script = "import torch; ones = torch.ones(1 << 26); assert torch.equal(ones.cuda().cpu(), ones)"
    command = [sys.executable, "-m", "xferplan", "run", "--", sys.executable, "-c", script]
    assert "staged" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
