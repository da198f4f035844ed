"""Pruning a package: leaving out untraced and losing variants, and embedding tuning results."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from aotc.codegen.model import BuiltVariant, PrunedVariant, Pruning
from aotc.errors import InputError
from aotc.manifest.files import decode, read_bytes
from aotc.manifest.model import KernelTable, Manifest
from aotc.manifest.variants import Variant
from aotc.pipeline.events import Message
from aotc.pipeline.plan.traces import Params, Usage, read_usage
from aotc.pipeline.plan.units import Plan
from aotc.runtime.launchers.selection import Table
from aotc.runtime.spec import SLOWER, UNTRACED, WRONG_RESULT, VariantSpec, variant_name
from aotc.runtime.tuning import results
from aotc.toolchain.deps.inputs import digest
from aotc.wording import abridged, byte_size, counted, shown

Result = dict[str, Any]

_TRACE_AGAIN = "Trace the program again, with a full build."


def results_file(manifest: Path) -> Path:
    return manifest.with_name(f"{manifest.stem}.tuning.json")


def read_results(path: Path, *, is_merged: bool = False) -> tuple[list[Result], str | None]:
    """The tuning results and the file's hash, or ([], None) if there is no file."""
    if not path.exists():
        return [], None
    data = read_bytes(path, shown(path))
    try:
        parse = results.parse_merged if is_merged else results.parse
        return results.merged(parse(decode(data, shown(path)))), digest(data)
    except ValueError as error:
        remedy = (
            "" if is_merged else f"After a merge in git, run `aotc tune --merge {shown(path)}`. "
        )
        remedy += "Otherwise mend it; or move it aside, and run `aotc tune` again."
        raise InputError(shown(path), str(error), remedy) from None


class Pruner:
    """Decides which variants a build keeps, and what the package records about the pruned ones."""

    def __init__(self, manifest: Manifest, traces: Sequence[Path]) -> None:
        self.manifest = manifest
        files = {path: read_bytes(path, shown(path)) for path in traces}
        self._usage = read_usage(files, manifest.name) if files else None
        self._file = results_file(Path(manifest.file)).name
        self._results, state = read_results(manifest.root / self._file)
        self.inputs = {self._file: state} | {str(p): digest(data) for p, data in files.items()}
        self._codes: set[str] = set()
        self._losers: set[tuple[str, Params]] = set()
        self._wanted: dict[str, set[Params]] = {}  # by kernel, the values of its untuned params

    def keeps(self, variant: Variant) -> bool:
        return self._is_traced(variant) and _key(variant) not in self._losers

    def nothing_left(self) -> InputError:
        cause = "the traces use none of the kernels that are to be built"
        return InputError(self.manifest.key.file, cause, _TRACE_AGAIN)

    def drop_losers(self, variants: Sequence[BuiltVariant]) -> bool:
        """Make `keeps` reject candidates that were measured and never won. True if it found any."""
        valid = self._valid(variants)
        measured = {_key(built.variant) for built, _ in valid}
        won = set()
        wrong = {_key_of(r) for _, r in valid if results.fault_of(r) == WRONG_RESULT}
        for search in _searches(valid):
            # The runtime decides whether a wrong result in one bucket bars a candidate from the
            # others, so keep the winner under either rule.
            for candidates in (
                search,
                [result for result in search if _key_of(result) not in wrong],
            ):
                best = min((result["microseconds"] for result in candidates), default=None)
                won |= {_key_of(result) for result in candidates if result["microseconds"] == best}
        # Keep candidates that a traced call used, and the defaults for unmeasured buckets.
        used = self._usage.used.items() if self._usage else ()
        named = {(name, params) for name, uses in used for params in uses}
        losers = measured - won - named - set(map(_key, _defaults(variants)))
        # A module's kernels are never dropped.
        self._losers = {key for key in losers if key[0] in self.manifest.kernels}
        return bool(self._losers)

    def pruning(self, variants: Sequence[BuiltVariant], left_out: Sequence[Variant]) -> Pruning:
        built: dict[str, list[Variant]] = {}
        for each in variants:
            built.setdefault(each.variant.kernel.name.partition(".")[0], []).append(each.variant)
        pruned: dict[str, list[PrunedVariant]] = {}
        for name, of_kernel in itertools.groupby(left_out, lambda variant: variant.kernel.name):
            pruned[name] = self._pruned(list(of_kernel), built[name]) if name in built else []
        valid: dict[str, list[Result]] = {}
        for _, result in self._valid(variants):
            valid.setdefault(result["kernel"], []).append(result)
        return Pruning(pruned, [name for name in pruned if name not in built], valid)

    def messages(self, variants: Sequence[BuiltVariant], plan: Plan) -> list[Message]:
        built = {_key(each.variant): each for each in variants}
        renewed = {(_key_of(result), result["target"]) for _, result in self._valid(variants)}
        stale = {
            result["kernel"]: None
            for result in self._results
            if result["target"] in getattr(built.get(_key_of(result)), "code", ())
            and (_key_of(result), result["target"]) not in renewed
        }
        messages = []
        if stale:
            text = f"has results for {_listed(stale)} from before an edit, which are not used"
            messages.append(Message("warning", self._file, None, text, "Run `aotc tune` again."))
        if self._usage:
            messages += self._of_traces(self._usage, [*plan.variants, *plan.left_out])
        if self._usage or plan.left_out:
            messages.append(self._savings(variants, len(plan.left_out)))
        return messages

    def _savings(self, variants: Sequence[BuiltVariant], pruned: int) -> Message:
        sizes = {part.file: len(part.data) for built in variants for part in built.files}
        text = f"pruned {pruned:,} of {counted(pruned + len(variants), 'variant')}"
        text += f", which leaves {byte_size(sum(sizes.values()))} of code"
        if self._usage and self._usage.size:
            text += f"; the traced package had {byte_size(self._usage.size)}"
        return Message("remark", self.manifest.file, None, text)

    def _of_traces(self, usage: Usage, every: Sequence[Variant]) -> list[Message]:
        declared = [variant for variant in every if not variant.kernel.is_module]
        have, planned = set(map(_key, declared)), {variant.kernel.name for variant in declared}
        gone = [
            variant_name(name, dict(sorted(params)))
            for name, used in usage.used.items()
            for params in used
            if (name, params) not in have
            and (name.partition(".")[0] not in self.manifest.kernels or name in planned)
        ]
        new = [
            variant.name
            for variant in declared
            if _key(variant)[1] not in usage.signatures.get(variant.kernel.name, [_key(variant)[1]])
        ]
        texts = [(str(path), f"may lack some variants: {cause}") for path, cause in usage.caveats]
        if gone:
            texts.append(
                (self.manifest.file, f"no longer has {_listed(sorted(gone))}, which was traced")
            )
        if new:
            text = f"has {counted(len(new), 'variant')} that the traced package lacked, all built"
            texts.append((self.manifest.file, f"{text}: {_listed(new)}"))
        return [Message("warning", file, None, text, _TRACE_AGAIN) for file, text in texts]

    def _is_traced(self, variant: Variant) -> bool:
        kernel, usage = variant.kernel, self._usage
        if usage is None:
            return True
        if kernel.is_module:  # a module's kernels are compiled together
            return any(name.startswith(f"{kernel.name}.") for name in usage.used)
        if kernel.name not in usage.used:
            return False
        if kernel.name not in self._wanted:
            self._wanted[kernel.name] = {_untuned(kernel, used) for used in usage.used[kernel.name]}
        params = _key(variant)[1]
        # Keep a variant that the trace lacks: without its signature, any call might select it.
        is_unknown = params not in usage.signatures.get(kernel.name, ())
        return is_unknown or _untuned(kernel, params) in self._wanted[kernel.name]

    def _pruned(self, variants: Sequence[Variant], built: Sequence[Variant]) -> list[PrunedVariant]:
        kernel = variants[0].kernel
        traced = self._usage.signatures.get(kernel.name, {}) if self._usage else {}
        siblings = {_untuned(kernel, _key(each)[1]): each.params for each in built}
        alike = {traced.get(_key(each)[1]): each.params for each in built}
        pruned = []
        for variant in variants:
            params = _key(variant)[1]
            if self._is_traced(variant):
                pruned.append(PrunedVariant(variant, SLOWER, siblings[_untuned(kernel, params)]))
            else:
                signature = traced[params]
                pruned.append(PrunedVariant(variant, UNTRACED, alike.get(signature, signature)))
        return pruned

    def _valid(self, variants: Sequence[BuiltVariant]) -> list[tuple[BuiltVariant, Result]]:
        built = {_key(each.variant): each for each in variants if each.code}
        # Accumulate across passes: a result's reference variant may be a loser that was dropped.
        self._codes.update(code for each in variants for code in each.code.values())
        earlier = {old: new for each in variants for old, new in each.earlier_code.items()}
        self._results = [_with_hashes(result, earlier) for result in self._results]
        pairs = ((built.get(_key_of(result)), result) for result in self._results)
        return [
            (each, result)
            for each, result in pairs
            if each
            and each.code.get(result["target"]) == result["code"]
            and result.get("reference", result["code"]) in self._codes
            and result["bucket"].keys() == {e.text for e in each.variant.kernel.tune_key}
        ]


def _with_hashes(result: Result, replacements: Mapping[str, str]) -> Result:
    names = (name for name in ("code", "reference") if result.get(name) in replacements)
    return result | {name: replacements[result[name]] for name in names}


def _searches(valid: Iterable[tuple[BuiltVariant, Result]]) -> Iterable[list[Result]]:
    """Group the timings that compete: same kernel, device, target, untuned params and bucket."""
    searches: dict[object, list[Result]] = {}
    for built, result in valid:
        name, params = _key(built.variant)
        problem = _untuned(built.variant.kernel, params), frozenset(result["bucket"].items())
        if "fault" not in result:
            key = name, result["device"], result["target"], problem
            searches.setdefault(key, []).append(result)
    return searches.values()


def _key(variant: Variant) -> tuple[str, Params]:
    return variant.kernel.name, frozenset(variant.params.items())


def _key_of(result: Mapping[str, Any]) -> tuple[str, Params]:
    return result["kernel"], frozenset(result["variant"].items())


def _untuned(kernel: KernelTable, params: Params) -> Params:
    return frozenset(pair for pair in params if pair[0] not in kernel.tune)


def _defaults(variants: Sequence[BuiltVariant]) -> list[Variant]:
    """For each set of tuning candidates, the one that the runtime picks without measurements."""
    groups: dict[object, dict[tuple[Any, ...], Variant]] = {}
    for variant in (built.variant for built in variants if built.code):
        key = variant.kernel.name, _untuned(variant.kernel, _key(variant)[1])
        groups.setdefault(key, {})[tuple(variant.params.values())] = variant
    defaults = []
    for by_values in groups.values():
        first = next(iter(by_values.values()))
        kernel, rows = first.kernel, [VariantSpec(values, signature=0) for values in by_values]
        table = Table(tuple(kernel.params), dict(kernel.defaults), kernel.tune, [], rows)
        given = [None if name in kernel.tune else value for name, value in first.params.items()]
        defaults.append(by_values[table.choose(rows, given).values])
    return defaults


def _listed(names: Iterable[str]) -> str:
    return ", ".join(abridged(list(names)))
