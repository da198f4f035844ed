"""A kernel, which chooses one of its variants for each call."""

from __future__ import annotations

from .. import hooks, launch, launchers
from ..backends.image import image_for
from ..config import BUILT_IN_BACKENDS
from ..errors import ARGUMENT_ERRORS, with_context
from ..hooks import tuners
from ..launch import Launched, submit
from ..spec import variant_id, variant_name
from .launcher import Launcher
from .package import preload_those_that_fit
from .pruned import Pruned
from .selection import Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from ..backends import Backend
    from ..backends.image import Image
    from ..launch.launchable import Launchable
    from ..launch.plan import Plan
    from ..protocol.description import Description
    from ..spec import KernelSpec, VariantSpec
    from ..tuning.chooser import Choice, Chooser
    from .matching import Matcher
    from .package import Package
    from .variables import Variables
    from .variant import Variant


class Kernel(Launcher):
    """Call it to launch the variant that suits the call's params and arrays."""

    def __init__(
        self,
        package: Package,
        spec: KernelSpec,
        variants: Sequence[VariantSpec] | None = None,
        linked: Mapping[Image, Image] | None = None,
    ) -> None:
        """`Linker` passes `variants` and `linked`, to copy a subset that runs linked images."""
        self.name = spec.name
        self._package = package
        self._spec = spec
        signatures = [each.signature for each in spec.signatures]
        rows = variants or spec.variants
        ruled = dict.fromkeys(r.param for each in spec.signatures for r in each.contract.select)
        self._selection = Table(
            spec.params, spec.defaults, spec.tune, signatures, rows, tuple(ruled)
        )
        self._linked = linked or {}
        self._takes_host = "cpu_library" in spec.images.columns
        self._no_params = (None,) * len(spec.params)
        self._is_tuned = bool(spec.timings)
        self._chooser: Chooser | None = None
        self._variants: dict[VariantSpec, Variant] = {}
        self._by_params: dict[tuple[Any, ...], Variant] = {}
        self._own_matcher: Matcher | None = None

    @property
    def id(self) -> str:
        """Sixteen hex digits that stay the same from one build to the next."""
        return variant_id(self.name, {})

    @property
    def metadata(self) -> dict[str, Any]:
        """The kernel's name, package, params, targets and variant names."""
        rows = [variant.metadata for variant in self.variants]
        return {
            "name": self.name,
            "package": self._package.name,
            "params": self.params,
            "targets": list(dict.fromkeys(target for row in rows for target in row["targets"])),
            "variants": [row["name"] for row in rows],
        }

    @property
    def params(self) -> dict[str, tuple[Any, ...]]:
        """Each param, with the values that were built."""
        rows = self._selection.built
        return {
            name: tuple(dict.fromkeys(row.values[position] for row in rows))
            for position, name in enumerate(self._selection.params)
        }

    @property
    def variants(self) -> tuple[Variant, ...]:
        """All the variants that were built."""
        return tuple(map(self._variant_of, self._selection.built))

    @property
    def globals(self) -> Variables:
        """The `__constant__` and `__device__` variables. A write reaches every variant."""
        from .variables import Variables

        is_pruned = len(self._selection.built) < len(self._selection.rows)
        return Variables(self.name, lambda: self.variants, is_pruned=is_pruned)

    def preload(self, *, device: object = None) -> None:
        """Load now every variant that `device` can run, so that no launch has to.

        `device` defaults to the current GPU, and may be "all". Raises NoImageError if no variant
        can run there.
        """
        preload_those_that_fit(self.variants, device)

    def torch_op(
        self,
        /,
        *,
        name: str | None = None,
        inputs: Sequence[str] | None = None,
        backward: Callable[..., Any] | None = None,
        setup_context: Callable[..., Any] | None = None,
        **fixed: Any,
    ) -> Any:
        """Register the kernel as a `torch.library` op called `name`, and return the op.

        The op takes the arguments that the manifest does not supply. `inputs` lists them
        explicitly, and any other struct fields are then zero. `fixed` sets params, launch options
        and arguments for every call. `backward` and `setup_context` are as for
        `torch.library.register_autograd`.

        Raises TypeError if the kernel cannot be such an op, and ValueError if `name` is invalid or
        taken.
        """
        from .ops.torch import torch_op

        return torch_op(self, name, inputs, backward, setup_context, fixed)

    def jax_op(self, /, *, inputs: Sequence[str] | None = None, **fixed: Any) -> Callable[..., Any]:
        """Return a function of JAX arrays that launches the kernel.

        `inputs` and `fixed` are as for `torch_op`. The function returns the outputs, and also the
        arrays that the kernel writes. Raises TypeError if the kernel cannot be such an op.
        """
        from .ops.jax import JaxOp

        return JaxOp(self, inputs, fixed)

    # The generated subclass overrides these two with the kernel's own parameter names and types.
    def variant(self, /, *arguments: Any, **params: Any) -> Variant:
        raise NotImplementedError

    def _declared_call(self, /, *arguments: Any, **named: Any) -> Any:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return self._package.by_name(self.name, bool(self._linked))

    def __repr__(self) -> str:
        count = len(self._selection.built)
        return f"<kernel {self.name}, {count} {'variant' if count == 1 else 'variants'}>"

    def _describe(self) -> Description:
        return self._selection.description()

    @property
    def _table(self) -> object:
        """What released copies of the runtime read in place of `_describe`."""
        from ..protocol import describe, released

        return released.table_of(describe(self))

    def _close(self) -> None:
        for variant in self.variants:
            variant._close()

    def _variant(self, given: tuple[Any, ...]) -> Any:
        try:
            return self._by_params[given]
        except (KeyError, TypeError):  # TypeError: an unhashable value, which `matching` reports
            pass
        try:
            variant = self._variant_of(
                self._selection.choose(self._selection.matching(given), given)
            )
        except ARGUMENT_ERRORS as error:
            raise with_context(error, self.name) from None
        return self._by_params.setdefault(given, variant)

    def _miss(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if named and hooks.execute_by_name and named.get("backend") not in BUILT_IN_BACKENDS:
            self._misses += 1
            result = hooks.execute_by_name(self, *arguments, **named)
            return result if any(each.contract.outputs for each in self._spec.signatures) else None
        return Launcher._miss(self, arguments, named)

    def _matcher(self) -> Matcher:
        """It is made on the first call, since fetching a kernel should not import it."""
        if self._own_matcher is None:
            self._own_matcher = launchers.matching.Matcher(
                self._selection,
                self._spec.signatures,
                self._variant_of,
                takes_host=self._takes_host,
            )
        return self._own_matcher

    def _plan(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Plan:
        matcher = self._own_matcher or self._matcher()
        try:
            pattern, values, operands, options, rows = matcher.match(arguments, named)
            row = rows[0]
            if pattern.has_rules:
                row = matcher.by_rules(rows, pattern.given, values, operands, options)
            if pattern.is_mixed:
                values = matcher.table.signatures[row.signature].read_arrays(values, operands)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, self.name) from None
        variant = self._variants.get(row) or self._variant_of(row)
        try:
            return launch.Plan(variant, values, operands, options, pattern.given)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, variant.name) from None

    def _submit(
        self, plan: Plan, backend: Backend | None, check_only: bool = False, may_tune: bool = True
    ) -> Launched:
        """Submit the plan, switching to the winner of its bucket if the kernel is tuned."""
        if not (self._is_tuned or (tuners and self._spec.tune)):
            submit(plan, backend, check_only=check_only)
            return Launched(plan, backend)
        choice = self._choice(plan, backend, may_tune)
        if choice.variant is not plan.variant:
            try:
                tuned = plan.with_variant(choice.variant)
                submit(tuned, backend, check_only=check_only)
                return Launched(tuned, backend, untuned=plan.variant)
            except (ValueError, OverflowError):
                # The winner cannot launch a problem this large.
                submit(plan, backend, check_only=check_only)
                return Launched(plan, backend, is_fallback=True)
        submit(plan, backend, check_only=check_only)
        return Launched(plan, backend, untuned=plan.variant if choice.varies else None)

    def _choice(self, plan: Plan, backend: Backend | None, may_tune: bool) -> Choice:
        if self._chooser is None:
            from ..tuning.chooser import Chooser

            self._chooser = Chooser(self._spec, self._candidates, is_linked=bool(self._linked))
        self._is_tuned = self._is_tuned or bool(tuners)
        return self._chooser.choose(plan, backend, may_tune=may_tune)

    def _candidates(self, default: Launchable, given: tuple[Any, ...] | None) -> list[Launchable]:
        """The variants that differ from `default` only in tuned params that the call omits."""
        table = self._selection
        fixed = tuple(
            None if name in table.tune and value is None else default._params[name]
            for name, value in zip(table.params, given or self._no_params, strict=True)
        )
        first = self._variant(fixed) if given is None else default
        built = (self._variant_of(row) for row in table.matching(fixed) if not row.pruned)
        return [first, *(variant for variant in built if variant is not first)]

    def _variant_of(self, row: VariantSpec) -> Variant:
        if row in self._variants:
            return self._variants[row]
        params = dict(zip(self._selection.params, row.values, strict=True))
        if row.pruned:
            variant: Any = Pruned(variant_name(self.name, params), row.pruned)
        else:
            signature, spec = self._spec.signatures[row.signature], self._spec.images[row.image]
            image = image_for(self._package, spec)
            image = self._linked.get(image, image)
            variant = signature.variant_class(self.name, params, row, signature, spec, image)
            variant.kernel = self
        return self._variants.setdefault(row, variant)
