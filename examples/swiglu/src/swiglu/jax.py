import jax

from swiglu import _kernels

_forward, _gradients = _kernels.forward.jax_op(), _kernels.backward.jax_op()

swiglu = jax.custom_vjp(_forward)
swiglu.defvjp(
    lambda gate, up: (_forward(gate, up), (gate, up)),
    lambda saved, dy: _gradients(*saved, dy),
)
