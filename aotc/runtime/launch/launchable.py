"""`Launchable`: what a launch needs to know of a variant."""

from __future__ import annotations

from ..args.signature import Signature
from ..config import SIZE_OPTIONS, LaunchConfig
from ..errors import EXPRESSION_ERRORS
from ..spec import variant_name
from .explain import explained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    from ..arrays.operands import Operands
    from ..backends import Backend, Function
    from ..backends.image import Image
    from ..expressions import SlotValues
    from ..spec import ImageSpec, SignatureSpec, VariantSpec
    from .parameters import Layout
    from .setup import Setup

    # Gives the checked value of "grid", "block", "shared" or "cluster" for a call.
    Sizer = Callable[[str, SlotValues, Mapping[str, Any]], Any]


class Launchable:
    """A compiled function, with its signature and its contract.

    Users see it as a `Variant`, so what is not meant for them starts with an underscore.
    """

    def __init__(
        self,
        kernel_name: str,
        params: dict[str, Any],
        spec: VariantSpec,
        signature: SignatureSpec,
        image_spec: ImageSpec,
        image: Image,
    ) -> None:
        self.name = variant_name(kernel_name, params)
        self.symbol = spec.symbol
        self.signature = signature.signature
        self._params = params
        self._signature_spec = signature
        self._contract = contract = signature.contract
        self._constants = spec.constants or {}
        self._required_block = spec.required_block
        self._blocks_are_clusters = spec.blocks_are_clusters
        self._writes, self._writes_anywhere = spec.writes, spec.writes_anywhere
        self._variables = image_spec.variables or {}
        self._image = image
        self._is_in_module = "." in kernel_name
        self._functions: dict[Backend, Function] = {}
        self._shaped = _shaped_pointers(signature)
        sizes = {option: size for option in SIZE_OPTIONS if (size := getattr(contract, option))}
        self._varying = {option: size for option, size in sizes.items() if size.reads}
        # Sizes that do not depend on the arguments were already checked by the build.
        self._fixed: dict[str, Any] = {"cluster": None} | (
            {} if spec.needs_shared else {"shared": 0}
        )
        self._fixed |= {o: size.evaluate(params, ()) for o, size in sizes.items() if not size.reads}
        self._setup = _setup_of(spec, image)
        self._parameters = self.signature  # what the kernel itself takes
        if self._setup:
            self._parameters = self._setup.parameters
            # These stand in until the setup has run, which needs the outputs and the device.
            self._fixed |= {
                "grid": (1, 1, 1),
                "block": spec.required_block or (1, 1, 1),
                "shared": 0,
            }
        elif self.signature.sizes:
            self._parameters = Signature(*self.signature.arguments[: -self.signature.sizes])
        self._sources = spec.parameters
        self._layouts: dict[Backend, Layout] = {}
        # A shortcut for the usual case, in which only the grid depends on the arguments.
        rest: list[Any] = [self._fixed.get(option) for option in ("block", "shared", "cluster")]
        is_usual = None not in rest[:2] and set(self._varying) <= {"grid"}
        self._fixed_rest = rest if is_usual else None

    @property
    def metadata(self) -> dict[str, Any]:
        """The variant's build record: its source, compiler, flags, and resources per target."""
        return self._image.code.package.metadata(self.name)

    def _function(self, backend: Backend) -> Function:
        """The variant's function on a backend, loaded if need be. The backend must be entered."""
        function = self._functions.get(backend)
        if function is None or not function.is_ready:
            parameters = self._parameters_on(backend)
            function = self._image.function(backend, self.symbol, parameters, self.name)
            function.blocks_are_clusters = self._blocks_are_clusters
            if self._setup:
                self._setup.function()  # so that `preload` loads it too
            self._functions[backend] = function
        return function

    def _layout_on(self, backend: Backend) -> Layout | None:
        """How a launch makes the kernel's parameters, unless they are the call's arguments."""
        if self._sources and backend not in self._layouts:
            from .by_target import on_device
            from .parameters import Layout

            sources = on_device(self._sources, backend.device)
            self._layouts[backend] = Layout(self.signature, sources or ())
        return self._layouts.get(backend)

    def _parameters_on(self, backend: Backend) -> Signature:
        layout = self._layout_on(backend)
        return layout.parameters if layout else self._parameters

    def _check_overlaps(self, operands: Operands) -> None:
        """Only a shape says how much of an array the kernel reaches, so no other is checked."""
        if len(self._shaped) > 1 and operands.written:
            from ..arrays.overlap import check_overlaps

            check_overlaps(operands, self._shaped)

    def _configure(
        self, values: SlotValues, options: Mapping[str, Any], size_of: Sizer | None = None
    ) -> LaunchConfig:
        """The launch configuration, from the call's options or else the manifest's expressions.

        `size_of` takes the place of `_size`, for a caller that goes on after an error.
        """
        size_of = size_of or self._size
        config = LaunchConfig()
        config.grid = size_of("grid", values, options)
        # An empty grid launches nothing, and a block such as `min(n, 256)` would be an invalid 0.
        if 0 in config.grid:
            idle = {"block": self._required_block or 1, "cluster": 1, "shared": 0}
            given = {name: value for name, value in options.items() if value is not None}
            options = {name: idle[name] for name in self._varying if name in idle} | given
        if options or self._fixed_rest is None:
            config.block = size_of("block", values, options)
            config.shared = size_of("shared", values, options)
            config.cluster = size_of("cluster", values, options)
        else:
            config.block, config.shared, config.cluster = self._fixed_rest
        cooperative = options.get("cooperative")
        config.cooperative = bool(
            self._contract.cooperative if cooperative is None else cooperative
        )
        config.dependent = bool(options.get("dependent"))
        return config

    def _size(self, option: str, values: SlotValues, options: Mapping[str, Any]) -> Any:
        if options and options.get(option) is not None:
            size = options[option]
        elif option in self._varying:
            expression = self._varying[option]
            try:
                size = expression.evaluate(self._params, values)
            except EXPRESSION_ERRORS as error:
                raise explained(error, option, expression, values) from None
        elif option in self._fixed:
            return self._fixed[option]
        else:
            raise _no_size(option)
        size = SIZE_OPTIONS[option](size)
        if option == "block" and self._required_block and self._required_block != size:
            raise ValueError(
                f"block: {size} differs from the {self._required_block} "
                "that the kernel was compiled for"
            )
        return size


def _setup_of(spec: VariantSpec, image: Image) -> Setup | None:
    if spec.setup is None:
        return None
    from .setup import Setup

    return Setup(image.code.package, spec.setup, spec.needs_shared)


def _no_size(option: str) -> TypeError:
    if option == "shared":
        return TypeError(
            "shared: the kernel uses extern __shared__ memory, and nothing gives its size. Set "
            "`shared` in kernels.toml, or pass shared=. A size of 0 says that it needs none"
        )
    return TypeError(f"{option}: kernels.toml gives none, so pass {option}=")


def _shaped_pointers(spec: SignatureSpec) -> set[str]:
    """The names of the pointers that have a shape: from `shapes`, or as maps or accessors."""
    signature = spec.signature
    pointers: dict[str, Any] = {
        name: signature[position].type for position, name in signature.pointers.items()
    }
    declared = {slot.name for slot in spec.contract.slots if slot.shape or slot.map}
    return {
        name
        for name, pointer in {**pointers, **signature.fields}.items()
        if pointer.has_shape or name in declared
    }
