"""A kernel and its variants. A generated subclass types its `__call__`, `bind` and `variant`."""

from __future__ import annotations

from .arrays import ArrayView
from .errors import ARGUMENT_ERRORS, rephrase
from .handles import Handle, variant_id
from .images import image_for
from .operands import Operands
from .options import BUILT_IN_BACKENDS, LAUNCH_OPTIONS, spelled_out
from .package import preload_those_that_fit
from .selection import Table
from .state import tuners
from .variant import or_default, variant_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .choices import Choice, Chooser, Timings
    from .images import Image, Piece
    from .launch import Launch
    from .package import Package
    from .scalars import CType
    from .selection import Row
    from .signature import Signature
    from .variables import Variables
    from .variant import Variant

    # A fatbin's file, size, SHA-256, targets, and the number of its table of variables;
    # then the file, size and SHA-256 of any library for the CPU.
    ImageRow = tuple[Any, ...]


class Kernel(Handle):
    """Call it to launch the variant that suits the call's params and arrays."""

    def __init__(
        self,
        package: Package,
        name: str,
        *,
        params: tuple[str, ...],
        defaults: dict[str, Any],
        tune: tuple[str, ...],
        signatures: Sequence[tuple[type[Variant], Signature]],
        variables: Sequence[dict[str, tuple[str, CType]]],
        images: Sequence[ImageRow],
        variants: Sequence[Row],
        links: Mapping[int, tuple[tuple[str, ...], Sequence[Piece]]] | None = None,
        tune_key: tuple[str, ...] = (),
        timings: Timings | None = None,
    ) -> None:
        self.name = name
        self._package = package
        self._classes = [cls for cls, _ in signatures]
        self._table = Table(params, defaults, tune, [s for _, s in signatures], variants)
        self._variable_tables = variables
        self._images = images
        self._takes_host = any(len(row) > 5 for row in images)
        self._links = links or {}
        self._tune_key = tune_key
        self._timings = timings or {}
        self._chooser: Chooser | None = None
        self._linked: Mapping[Image, Image] = {}  # what stands in for each image, after a link
        self._variants: dict[tuple[Any, ...], Variant] = {}
        self._choices: dict[tuple[Any, ...], Variant] = {}
        # Where all variants have their pointers in the same places, any one can resolve them.
        places = {(len(s), *s.pointers) for _, s in signatures}
        self._resolver = signatures[0][1] if len(places) == 1 else None

    @property
    def id(self) -> str:
        """Sixteen hex digits that stay the same from one build to the next."""
        return variant_id(self.name, {})

    @property
    def metadata(self) -> dict[str, Any]:
        """Its package, its params, and the targets and names of its variants."""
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
        rows = self._table.built
        return {
            name: tuple(dict.fromkeys(row[0][at] for row in rows))
            for at, name in enumerate(self._table.params)
        }

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(map(self._variant_of, self._table.built))

    @property
    def globals(self) -> Variables:
        """The `__constant__` and `__device__` variables. A write reaches every variant."""
        from .variables import Variables

        return Variables(
            self.name,
            lambda: self.variants,
            is_pruned=len(self._table.built) < len(self._table.rows),
        )

    @property
    def __signature__(self) -> Any:
        return spelled_out(self.__call__)

    def preload(self, *, device: object = None) -> None:
        """Load every variant that the device can run now, so that no launch has to."""
        preload_those_that_fit(self.variants, device)

    def variant(self, *arguments: Any, **params: Any) -> Variant:
        raise NotImplementedError

    # These two serve a kernel whose variants differ in their argument lists.
    def __call__(self, /, *arguments: Any, **named: Any) -> None:
        if named.get("backend") not in BUILT_IN_BACKENDS:
            return self._by_operation(arguments, named)
        default, given, arguments = self._arrange(arguments, named)
        variant = self._tuned(default, given, arguments, named)
        return or_default(variant, default, lambda each: each(*arguments, **named))

    def bind(self, /, *arguments: Any, **named: Any) -> Callable[[], None]:
        default, given, arguments = self._arrange(arguments, named)
        variant = self._tuned(default, given, arguments, named)
        return or_default(variant, default, lambda each: each.bind(*arguments, **named))

    def __repr__(self) -> str:
        count = len(self._table.built)
        return f"<kernel {self.name}, {count} variant{'s' * (count != 1)}>"

    def _close(self) -> None:
        for variant in self.variants:
            variant._close()

    def _variant(self, given: tuple[Any, ...]) -> Any:
        try:
            return self._choose(given, ())
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None

    def _launch(
        self, given: tuple[Any, ...], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> None:
        if options and options.get("backend") not in BUILT_IN_BACKENDS:
            params = {n: v for n, v in zip(self._table.params, given, strict=True) if v is not None}
            self._by_operation(arguments, {**params, **options})
            return
        variant, default, resolved, operands = self._dispatch(given, arguments, options)
        try:
            if operands is None:
                variant(*arguments, **options)
            else:
                variant._launch(resolved, options, operands)
            return
        except ValueError:  # as `or_default` does, without the cost of calling it
            if variant is default:
                raise
        default(*arguments, **options)

    def _prepare(
        self, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Launch, tuple[Any, ...]]:
        """For a call whose arguments, params and options have yet to be told apart.

        The launch is of the variant that it would get with no tuning. The params come with it.
        """
        options = dict(named)
        variant, given, arguments = self._arrange(arguments, options)
        try:
            return variant._prepare(arguments, options, None), given
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, variant.name) from None

    def _choice(self, launch: Launch, given: tuple[Any, ...], *, may_tune: bool = True) -> Choice:
        if self._chooser is None:
            from .choices import Chooser

            self._chooser = Chooser(self)
        return self._chooser.choose(launch, given, may_tune=may_tune)

    def _tuned(
        self,
        default: Variant,
        given: tuple[Any, ...],
        arguments: Sequence[Any],
        options: Mapping[str, Any],
    ) -> Variant:
        if not (self._timings or (tuners and self._table.tune)):
            return default
        try:
            return self._choice(default._prepare(arguments, options, None), given).variant
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, default.name) from None

    def _by_operation(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        from .service import execute

        execute(self, *arguments, **named)

    def _bind(
        self, given: tuple[Any, ...], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Callable[[], None]:
        variant, default, _, _ = self._dispatch(given, arguments, options)
        return or_default(variant, default, lambda each: each._bind(arguments, options))

    def _dispatch(
        self, given: tuple[Any, ...], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> tuple[Variant, Variant, Sequence[Any], Operands | None]:
        """The variant, the untuned one, the resolved arguments, and the operands of any arrays."""
        try:
            operands = Operands(options.get("stream"), self._takes_host)
            if self._resolver is None:
                resolved: Sequence[Any] = arguments
                elements = self._elements(arguments, operands)
            else:
                resolved = self._resolver.resolve(arguments, operands)
                elements = _elements(resolved)
            variant = default = self._choose(given, elements)
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None
        if self._timings or tuners:
            chooser = None if self._resolver is None else self._chooser
            known = chooser.quickly(default, given, resolved, options) if chooser else None
            variant = known or self._tuned(default, given, arguments, options)
        has_arrays = resolved is not arguments and any(elements)
        return variant, default, resolved, operands if has_arrays else None

    def _choose(self, given: tuple[Any, ...], elements: tuple[str | None, ...]) -> Variant:
        try:
            return self._choices[given, elements]
        except (KeyError, TypeError):  # TypeError: an unhashable value, which `matching` reports
            pass
        rows = self._table.taking(self._table.matching(given), elements)
        variant = self._choices[given, elements] = self._variant_of(self._table.choose(rows, given))
        return variant

    def _arrange(
        self, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Variant, tuple[Any, ...], tuple[Any, ...]]:
        """Takes the params and arguments out of `named`, which leaves the launch options."""
        table = self._table
        given = tuple(named.pop(name, None) for name in table.params)
        keywords = {name: named.pop(name) for name in list(named) if name not in LAUNCH_OPTIONS}
        try:
            rows, order = table.called_with(table.matching(given), len(arguments), keywords)
            arguments += tuple(keywords[name] for name in order)
            elements = self._elements(arguments, Operands(named.get("stream"), self._takes_host))
            row = table.choose(table.taking(rows, elements), given)
            return self._variant_of(row), given, arguments
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None

    def _elements(self, arguments: Sequence[Any], operands: Operands) -> tuple[str | None, ...]:
        """For when it is not yet known which arguments are pointers: those that are arrays."""
        # A NumPy array may also be a vector's values.
        pointers = {at for signature in self._table.signatures for at in signature.pointers}
        resolved = list(arguments)
        for at, value in enumerate(arguments):
            is_pointer = operands.takes_host and at in pointers
            if operands.is_array(value) and (
                is_pointer or not hasattr(value, "__array_interface__")
            ):
                resolved[at] = operands.resolve(value)
        return _elements(resolved)

    def _variant_of(self, row: Row) -> Variant:
        values, symbol, number, signature, required_block = row
        variant = self._variants.get(values)
        if variant is None and not symbol:
            from .pruned import REASONS, Pruned

            name = variant_name(self.name, dict(zip(self._table.params, values, strict=True)))
            pruned: Any = Pruned(name, REASONS[number])
            variant = self._variants.setdefault(values, pruned)
        if variant is None:
            own: Any = self._images[number]
            image, variables = image_for(self._package, own[:4], own[5:] or None), own[4]
            if number in self._links:
                image.undefined, image.pieces = self._links[number]
            variant = self._classes[signature](
                self,
                dict(zip(self._table.params, values, strict=True)),
                symbol,
                self._linked.get(image, image),
                self._table.signatures[signature],
                self._variable_tables[variables],
                required_block,
            )
            variant = self._variants.setdefault(values, variant)
        return variant

    def _with_images(self, variants: Sequence[Variant], images: Mapping[Image, Image]) -> Kernel:
        """A copy that has only these variants, and runs them from other images."""
        copy, table = object.__new__(type(self)), self._table
        wanted = {tuple(variant.params.values()) for variant in variants}
        rows = [row for row in table.rows if row[0] in wanted]
        vars(copy).update(vars(self), _linked=images, _variants={}, _choices={})
        copy._timings, copy._chooser = {}, None  # which were for other code
        copy._table = Table(table.params, table.defaults, table.tune, table.signatures, rows)
        return copy


def _elements(resolved: Sequence[Any]) -> tuple[str | None, ...]:
    return tuple([value.dtype if isinstance(value, ArrayView) else None for value in resolved])
