"""Putting a program together."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from conformance.cases.case import Case
from conformance.cases.numerics import Format
from conformance.reproduce.calls import Calls
from conformance.reproduce.code import Code
from conformance.reproduce.expected import Expectation, Witness
from conformance.reproduce.fills import Fill
from conformance.reproduce.graph import GraphPrinter
from conformance.reproduce.legacy import LegacyPrinter
from conformance.reproduce.literals import C_TYPES, braced, comment, laid_out, literal, shortest
from cudnn_ctypes._internal.calls import GraphCall

_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h"}


class Program(NamedTuple):
    case: Case
    calls: Calls
    fills: Mapping[str, Fill]
    expectations: Mapping[str, Expectation]
    widening: Sequence[str]  # the numerical notes for which its bounds do not hold
    runs: int

    def text(self, paragraphs: Sequence[str]) -> str:
        """The whole file, with some paragraphs in a comment at its top."""
        code, types = self._code(), {C_TYPES[t.format.name] for t in self.case.tensors.values()}
        body = _filled(
            _template("main.cu"),
            INCLUDES="\n".join(
                f"#include <{_HEADERS[t]}>" for t in sorted(types & _HEADERS.keys())
            ),
            TENSORS=laid_out(self._tensors()),
            INPUTS=laid_out(self._inputs(), 2),
            CHECKS=laid_out(self._checks(), 2),
            SETUP=laid_out(code.setup, 2),
            RUNS=laid_out(self._runs(code), 2),
        )
        overloads = "\n".join(
            f"cudnnBackendAttributeType_t type_of({c_type}) {{ return {name}; }}"
            for c_type, name in code.types.items()
        )
        helpers = _filled(_helpers_for(body), TYPES=overloads)
        header = "\n".join(map(comment, paragraphs))
        return re.sub("\n{3,}", "\n\n", _filled(body, HELPERS=helpers, HEADER=header))

    def _code(self) -> Code:
        code = Code()
        for record in self.calls.records:
            if isinstance(record, GraphCall):
                GraphPrinter(self.case, self.calls, code, self.widening).add(record)
            else:
                LegacyPrinter(self.calls, code).add(record)
        return code

    def _tensors(self) -> Iterator[str]:
        arena = self.calls.arena
        for name, tensor in self.case.tensors.items():
            if name in self.fills or name in self.expectations:
                array, guard = arena.arrays[name], arena.regions[tensor.replaces or name].start
                strides = tuple(step // array.itemsize for step in array.strides)
                fields = ", ".join(
                    map(literal, (guard, self.calls.start(name), array.shape, strides))
                )
                yield f'const Tensor<{C_TYPES[tensor.format.name]}> {name}{{"{name}", {fields}}};'

    def _inputs(self) -> Iterator[str]:
        arena = self.calls.arena
        yield f"before.resize({arena.size});"
        for name, (tensor, start, stop) in arena.regions.items():
            bits = tensor.format.poison + (name not in arena.written)
            yield f"poison<{tensor.format.bits.name}_t>({start}, {stop}, {bits:#x});"
        for name, fill in self.fills.items():
            for table, values in fill.tables.items():
                texts = (shortest(value, values.dtype) for value in values.astype(float).tolist())
                yield f"static const double {table}[] = {{{', '.join(texts)}}};"
            yield f"{name}.fill([](int64_t i) {{ return {fill.formula}; }});"

    def _checks(self) -> Iterator[str]:
        for name, (witnesses, ranges, may_be_nan, checksum) in self.expectations.items():
            rows = ", ".join(_row(each, self.case.tensors[name].format) for each in witnesses)
            yield f"report.compare({name}, {{ {rows} }});"
            spans = ", ".join(map(literal, ranges))
            yield f"report.scan({name}, {{{spans}}}, /*may_be_nan=*/{literal(may_be_nan)});"
            if checksum is not None:
                yield f"compare_checksum(report, {name}.name, {checksum:#x}u);"
            yield "digest = digest * 31 + report.checksum;"
        part = self.case.operation.part("short_inputs")
        if part and hasattr(part, "unlike_rows") and (rows_apart := part.unlike_rows(self.case)):
            yield f"compare_rows(report, {', '.join(map(str, rows_apart))});"
        yield from (f"report.undo({name});" for name in self.expectations)

    def _runs(self, code: Code) -> Iterator[str]:
        each = [
            "CHECK(cudaMemcpy(gpu, before.data(), before.size(), cudaMemcpyHostToDevice));",
            *(f"{name}.poison();" for name in code.workspaces),
            *code.launches,
            'check(cudaDeviceSynchronize(), "cudaDeviceSynchronize", FAIL);',
            "after.resize(before.size());",
            "CHECK(cudaMemcpy(after.data(), gpu, after.size(), cudaMemcpyDeviceToHost));",
            "report.is_quiet = run > 0;",
            "digests.push_back(check_outputs(report));",
            *(
                f'report.fault({name}.strays(), "{name}", "guard bytes were changed");'
                for name in code.workspaces
            ),
        ]
        if self.case.operation.is_repeatable(self.case):
            differs = " && !".join(filter(None, ["digests[run] != digests[0]", code.may_vary]))
            each.append(
                f'report.fault({differs}, "outputs", "run gave other values than the first");'
            )
        yield "std::vector<uint64_t> digests;"
        yield f"for (int run = 0; run < {self.runs} && !report.wrong && !report.faults; run++) {{"
        yield from (f"  {line}" for line in each)
        yield "}"
        if code.has_other_bounds:
            yield f"if (report.wrong && !report.faults && {code.has_other_bounds})"
            yield '  finish(NO_VERDICT, "the engine\'s notes allow more than these bounds");'


def _row(witness: Witness, format: Format) -> str:
    number, expected, *limits = witness
    digits = format.precision // 3 + 2  # a little more than the format holds
    expected = float(f"{expected:.{digits}g}")
    texts = (shortest(limit, format.dtype) for limit in limits)
    return braced([str(number), literal(expected).removesuffix(".0"), *texts])


def _template(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _filled(template: str, **parts: str) -> str:
    """One pass, so that no part is itself taken for a template."""
    return re.sub("@([A-Z]+)@", lambda found: parts.get(found[1], found[0]), template)


def _helpers_for(body: str) -> str:
    kept = ""
    for section in reversed(_template("helpers.cu").split("\n//: ")[1:]):
        names, _, text = section.partition("\n")
        if re.search(rf"\b({'|'.join(names.split())})\b", body + kept):
            kept = f"{text}\n{kept}"
    return kept.strip()
