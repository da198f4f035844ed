"""`kernel.torch_op()`, on a GPU or on the cpu target."""

import contextlib
import math
import os
import struct

import pytest
from observing import LEGACY, launch

torch = pytest.importorskip("torch")
DEVICE = "cpu" if os.environ.get("AOTC_TEST_ON_CPU") else "cuda"
if DEVICE == "cuda" and not torch.cuda.is_available():
    pytest.skip("PyTorch sees no GPU", allow_module_level=True)

assert_close = torch.testing.assert_close


def random(*shape, **settings):
    return torch.randn(shape, device=DEVICE, **settings)


def arguments_of(gpu, name, layout):
    return [struct.unpack(f"={layout}", each.arguments) for each in gpu.launches(name)]


@pytest.fixture
def stream():
    """A side stream's handle. It is PyTorch's current stream during the test."""
    side = torch.cuda.Stream() if DEVICE == "cuda" else None
    with torch.cuda.stream(side) if side else contextlib.nullcontext():
        yield side and side.cuda_stream


@pytest.fixture(scope="module")
def scale(ops):
    def setup_context(ctx, inputs, output):
        ctx.gain = inputs[2]

    def backward(ctx, dy):
        dbias = dy.reshape(-1, dy.shape[-1]).sum(0) if ctx.needs_input_grad[1] else None
        return op(dy, None, ctx.gain), dbias, None

    op = ops.scale.torch_op(backward=backward, setup_context=setup_context)
    return op


def test_schemas(ops, scale):
    assert ops.scale.torch_op() is scale is torch.ops.ops.scale.default
    kernels = ops.scale, ops.accumulate, ops.moments, ops.pick
    assert [str(kernel.torch_op()._schema) for kernel in kernels] == [
        "ops::scale(Tensor? x, Tensor? bias, float gain) -> Tensor",
        "ops::accumulate(Tensor(a0!)? total, Tensor? x, Tensor(a2!)? calls) -> ()",
        "ops::moments(Tensor? x) -> (Tensor, Tensor)",
        "ops::pick(Tensor? x, Tensor(a1!)? unused, SymInt start, SymInt step, float[] line, "
        "bool negates) -> Tensor",
    ]


def test_an_op_launches_on_the_current_stream(ops, gpu, scale, stream):
    x, total = random(2, 3), torch.zeros(3, device=DEVICE)
    results = [scale(x, None, 2.0) for _ in range(3)]
    for y in results:
        ops.accumulate.torch_op()(total, y[1], None)
    assert (x._version, total._version) == (0, 3)
    if gpu.computes:
        assert_close(results, [2 * x] * 3)
        assert_close(total, 6 * x[1])
    else:
        assert gpu.launches("scale") == [
            launch(stream, "QQQiif", x.data_ptr(), 0, y.data_ptr(), 2, 3, 2) for y in results
        ]
        assert gpu.launches("accumulate") == [
            launch(stream, "QQiQ", total.data_ptr(), y[1].data_ptr(), 3, 0) for y in results
        ]


def test_opcheck(ops, gpu, scale):
    checks = ["test_autograd_registration", "test_faketensor"]
    if gpu.computes:
        checks += ["test_schema", "test_aot_dispatch_dynamic"]  # these compare values
    calls = torch.zeros((), dtype=torch.int32, device=DEVICE)
    for op, arguments in [
        (scale, (random(2, 3, 8, requires_grad=True), random(8, requires_grad=True), 2.0)),
        (scale, (random(5, 3).double().T, None, 2.0)),
        (ops.accumulate.torch_op(), (random(40), random(40), calls)),
        (ops.accumulate.torch_op(), (random(40), random(40), None)),
        (ops.moments.torch_op(), (random(3, 5).round(),)),
        (ops.pick.torch_op(unused=None), (random(50), 3, 4, [2.0, 1.0], True)),
        (ops.heads.torch_op(), (random(5, 8),)),
    ]:
        gpu.forget()
        assert set(torch.library.opcheck(op, arguments, test_utils=checks).values()) == {"SUCCESS"}
        assert gpu.computes or gpu.launches(op._opname.partition("_")[0])


def test_gradients(gpu, scale, stream):
    x, bias = (random(*shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 4), (4,)])
    torch.compile(
        lambda: scale(x, bias, 3.0).sum(), fullgraph=True, backend="aot_eager"
    )().backward()
    if gpu.computes:
        assert (x.grad.unique().tolist(), bias.grad.unique().tolist()) == ([3], [3])
        assert torch.autograd.gradcheck(scale, (x, bias, 3.0))
        assert torch.autograd.gradgradcheck(scale, (x, None, 3.0))
    else:
        forward, backward = arguments_of(gpu, "scale", "QQQiid")
        assert forward[:2] == (x.data_ptr(), bias.data_ptr())
        assert backward[1:] == (0, x.grad.data_ptr(), 3, 4, 3)
        assert {each.stream for each in gpu.launches("scale")} == {stream}


def test_no_gradient_is_lost_in_silence(ops, gpu):
    moments, accumulate = ops.moments.torch_op(), ops.accumulate.torch_op()

    def through_an_output(x):
        return (moments(x)[0] + x).sum()

    def through_a_write(x):
        accumulate(total := torch.zeros_like(x), x, None)
        return (total + x).sum()

    for loss in (through_an_output, through_a_write):
        for _ in range(2):
            gpu.forget()
            value = loss(torch.ones(2, device=DEVICE))
            assert value.item() in (4, 6) if gpu.computes else len(gpu.events("launch")) == 1
            value = loss(random(2, requires_grad=True))
            with pytest.raises(
                RuntimeError, match="has no gradient. Give its torch_op a backward="
            ):
                value.backward()
        with pytest.raises(Exception, match="has no gradient"):
            torch.compile(loss, backend="aot_eager")(random(2, requires_grad=True)).backward()


def test_transforms_that_it_cannot_serve_are_refused(scale):
    def layer(x):
        return (scale(x, None, 2.0) + x).sum()

    layer(x := random(4))
    with pytest.raises(NotImplementedError, match="scale has no forward-mode derivative"):
        torch.func.jvp(layer, (x,), (x,))
    with torch.no_grad(), torch.autograd.forward_ad.dual_level():
        layer(x)
        with pytest.raises(NotImplementedError, match="scale has no forward-mode derivative"):
            layer(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(NotImplementedError, match="torch.func cannot differentiate a custom op"):
        torch.func.grad(layer)(x)


def test_a_leaf_is_refused_before_it_is_written(ops, gpu):
    total = torch.zeros(3, device=DEVICE, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        ops.accumulate.torch_op()(total, random(3), None)
    if gpu.computes:
        assert total.tolist() == [0, 0, 0]
    else:
        assert gpu.launches("accumulate") == []


def test_a_size_of_the_output_alone_and_a_misaligned_input(ops, gpu):
    x = random(9)[1:].view(2, 4)
    y = ops.repeat.torch_op()(x, 3)
    if gpu.computes:
        assert_close(y, x.expand(3, 2, 4))
    else:
        ((copy, *rest),) = arguments_of(gpu, "repeat", "QQii")
        assert (x.data_ptr() % 16, copy % 16, rest) == (4, 0, [y.data_ptr(), 2, 3])


def test_no_copy_changes_a_stride_that_the_caller_may_have_given(ops):
    x = random(16)[::2]
    for op, arguments in [
        (ops.pick.torch_op(inputs=["x", "step"]), (x, x.stride(0))),
        (ops.pick.torch_op(inputs=["x"], step=x.stride(0)), (x,)),
    ]:
        with pytest.raises(ValueError, match="not C-contiguous"):
            op(*arguments)


def test_one_graph_serves_all_sizes(ops, gpu, scale, stream):
    accumulate, moments = ops.accumulate.torch_op(), ops.moments.torch_op()
    pick = ops.pick.torch_op(inputs=["x", "step", "start"], line=(1, 0))

    def step(x, total):
        y = scale(x.T, None, 2.0)
        accumulate(total, y.sum(0), None)
        return moments(y)[0], pick(y.flatten(), 2, 1)

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows, cols in [(5, 7), (8, 3), (12, 6)]:
            x, total = random(rows, cols), torch.ones(rows, device=DEVICE)
            gpu.forget()
            sums, picked = compiled(x, total)
            if gpu.computes:
                assert_close(total, 1 + 2 * x.sum(1))
                expected = torch.stack([2 * x.sum(), 4 * x.square().sum()])
                assert_close(sums, expected, atol=1e-3, rtol=0)
                assert_close(picked, 2 * x.T.flatten()[1::2])
            else:
                n = rows * cols
                ((y, *numbers),) = arguments_of(gpu, "scale", "16xQiif")
                assert numbers == [cols, rows, 2]
                assert arguments_of(gpu, "accumulate", "Q8xiQ") == [(total.data_ptr(), rows, 0)]
                assert arguments_of(gpu, "moments", "QQ8xi") == [(y, sums.data_ptr(), n)]
                expected = y, picked.data_ptr(), 1, 2, n, n // 2
                assert arguments_of(gpu, "pick", "QQ8xiiii16x") == [expected]
                assert {event.stream for event in gpu.events("launch", "memset")} == {stream}


def test_export(ops, gpu, scale):
    heads = ops.heads.torch_op()

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bias = torch.nn.Parameter(random(8))

        def forward(self, x):
            return heads(scale(x, self.bias, 2.0))

    layer, sizes = Layer(), {"x": {0: torch.export.Dim("rows")}}
    program = torch.export.export(layer, (random(3, 8),), dynamic_shapes=sizes).run_decompositions()
    halves = program.module()(x := random(9, 8))
    if gpu.computes:
        assert_close(halves, (2 * x + layer.bias)[:, ::2])
    else:
        ((*inputs, y, rows, cols),) = arguments_of(gpu, "scale", "QQQii4x")
        assert (inputs, rows, cols) == ([x.data_ptr(), layer.bias.data_ptr()], 9, 8)
        assert arguments_of(gpu, "heads", "QQi") == [(y, halves.data_ptr(), 9)]


@pytest.mark.skipif(DEVICE == "cpu", reason="the cpu has no graphs")
def test_a_graph_replays_it(ops, gpu, scale):
    moments, x = ops.moments.torch_op(), random(64)
    ops.runtime.preload()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        sums, _ = moments(scale(x, None, 2.0))
    for value in (1, 2):
        gpu.forget()
        x.fill_(value), sums.copy_(torch.ones(2)), graph.replay()
        if gpu.computes:
            assert sums.tolist() == [128 * value, 256 * value**2]
        else:
            work = [(e.call, e.stream, e.replayed) for e in gpu.events("launch", "memset")]
            assert work == [(call, LEGACY, True) for call in ("launch", "memset", "launch")]
            ((source, y),) = arguments_of(gpu, "scale", "Q8xQ12x")
            assert arguments_of(gpu, "moments", "QQ12x") == [(y, sums.data_ptr())]
            assert (source, sums.tolist()) == (x.data_ptr(), [0, 0])


def test_fixed_values_make_ops_of_their_own(ops, gpu):
    doubling = ops.scale.torch_op(gain=2.0, bias=None, T=torch.float32)
    assert doubling is ops.scale.torch_op(T="float", bias=None, gain=2.0)
    tripling = ops.scale.torch_op(name="triple", gain=3.0, bias=None, W=1)
    x = random(2, 4)
    results = torch.ops.ops.triple(doubling(x)), tripling(x)
    if gpu.computes:
        assert_close(results, (6 * x, 3 * x))
    else:
        assert arguments_of(gpu, "scale", "8xQ16xf") == [(0, 2), (0, 3), (0, 3)]
        assert ["Li1E" in event.symbol for event in gpu.events("launch")] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("scale", {"gian": 2}, "there is no 'gian'; it has x, bias, y"),
        ("scale", {"inputs": ["x", "gain"]}, "inputs: add bias, or give it as bias="),
        ("scale", {"y": None}, "y is an output"),
        ("scale", {"stream": 0}, "an op runs where its framework says"),
        ("scale", {"x": None, "bias": None}, "needs a tensor among its inputs"),
        ("scale", {"name": "scale", "W": 1}, "there is another op ops.scale.default"),
        ("scale", {"backward": print}, "there is another op ops.scale.default"),
        ("pick", {"backward": print}, 'add elements = { "p.unused" = "const" }'),
    ],
)
def test_what_cannot_be_an_op(ops, scale, name, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(ops, name).torch_op(**settings)


def test_a_wrong_call_fails_alike_when_it_is_traced(ops, scale):
    for device in (DEVICE, "meta"):
        x = torch.ones(3, 2, device=device)
        with pytest.raises(ValueError, match="bias: dimension 0 is 2, but cols is 3"):
            scale(x.T, x[0], 1.0)
        with pytest.raises(TypeError, match="x: expected an array of float32 .* not float16"):
            scale(x.half(), None, 1.0)
    with pytest.raises(ValueError, match="bias is a meta tensor, but others are not"):
        scale(random(2), torch.ones(2, device="meta"), 1.0)
    with pytest.raises(ValueError, match="total .*not C-contiguous"):
        ops.accumulate.torch_op()(random(8)[::2], random(8)[::2], None)


def test_scratch_fills_sizes_and_the_sm_count(ops, gpu):
    op, sms = ops.pool.torch_op(), 16
    assert str(op._schema) == "ops::pool(Tensor? x, SymInt y, SymInt slots) -> (Tensor, Tensor)"
    if DEVICE == "cuda":
        sms = torch.cuda.get_device_properties().multi_processor_count
    compiled = torch.compile(op, backend="aot_eager", fullgraph=True, dynamic=True)
    x = torch.tensor([3.0, -1.0, 2.0]).to(DEVICE)
    for function, slots in ((op, 2), (op, 4), (compiled, 2), (compiled, 4)):
        best, per_sm = function(x, 2, slots)
        assert (best.shape, per_sm.tolist()) == ((slots,), [7] * sms)
        if gpu.computes:
            assert best.tolist() == [106, 98, 104, -math.inf][:slots]
        else:
            assert best.tolist() == [-math.inf] * slots
            assert arguments_of(gpu, "pool", "6Q3i")[-1][6:] == (3, 2, slots)
    with torch._subclasses.FakeTensorMode() as mode:
        assert op(mode.from_tensor(x), 2, 5)[1].shape == (sms,)
    assert len(ops.pool.torch_op(inputs=["x", "bias", "y", "slots"])._schema.arguments) == 4


@pytest.mark.parametrize("name", ["doubled", "mapped"])
def test_tensor_maps_from_a_setup_and_from_the_manifest(setups, gpu, name):
    op = getattr(setups, name).torch_op()
    with pytest.raises(ValueError, match="a multiple of 16 bytes"):  # first, so that Python sees it
        op(random(4, 6))
    compiled = torch.compile(op, backend="aot_eager", fullgraph=True, dynamic=True)
    for function, shape in ((op, (20, 100)), (compiled, (3, 7, 36)), (compiled, (2, 9, 64))):
        x = random(*shape)
        y = function(x)
        assert (y.shape, x._version) == (shape, 0)
        if gpu.computes:
            assert_close(y, 2 * x)
    if not gpu.computes:
        assert len(gpu.launches("double_tiles")) == 3
