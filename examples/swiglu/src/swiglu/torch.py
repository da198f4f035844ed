from swiglu import _kernels

_gradients = _kernels.backward.torch_op()


def _save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def _backward(ctx, dy):
    return _gradients(*ctx.saved_tensors, dy)


swiglu = _kernels.forward.torch_op(backward=_backward, setup_context=_save)
