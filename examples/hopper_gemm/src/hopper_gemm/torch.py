import torch

from hopper_gemm import _kernels

_for_input = _kernels.for_input.torch_op()
_for_weights = _kernels.for_weights.torch_op()


def _save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def _backward(ctx, dy):
    x, w = ctx.saved_tensors
    if not dy.numel():  # no tensor map can describe an empty array
        return torch.zeros_like(x), torch.zeros_like(w)
    needs_dx, needs_dw = ctx.needs_input_grad
    return _for_input(dy, w) if needs_dx else None, _for_weights(dy, x) if needs_dw else None


linear = _kernels.forward.torch_op(backward=_backward, setup_context=_save)
