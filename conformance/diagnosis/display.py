"""The report as plain text, which pastes into a bug report as it is."""

from collections.abc import Iterable, Sequence

from conformance.diagnosis.children import Facts
from cudnn_ctypes._internal.machine import search


def as_text(report: Facts) -> str:
    """Lay out a report: the verdict, what to do, and then the facts."""
    blocks = [report["verdict"]]
    blocks += [f"Cause:  {p['cause']}.\nRemedy: {p['remedy']}." for p in report["problems"]]
    sections: dict[str, Iterable[Sequence[object]]] = {
        "cuDNN": _cudnn(report),
        "Sublibraries": map(_sublibrary, report["sublibraries"]),
        "Copies, in the order of the search": map(_copy, report["copies"]),
        "Wheels that pip lists": report["wheels"].items(),
        "Frameworks": map(_framework, report["frameworks"]),
        "Driver": [[report["driver"] or report["no_gpu"] or "did not start"]],
        "GPUs": map(_gpu, report["gpus"]),
        # The host's name stays out of text that is meant to be posted.
        "Software": ((key, report[key]) for key in ("suite", "python", "numpy", "platform")),
        "Variables": ([f"{name}={value}"] for name, value in report["variables"].items()),
        "Notes": ([note] for note in report["notes"]),
    }
    blocks += [f"{title}\n{body}" for title, rows in sections.items() if (body := _table(rows))]
    return "\n\n".join(blocks)


def _table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[str(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in cells)


def _cudnn(report: Facts) -> list[tuple[str, str]]:
    source = next((copy["source"] for copy in report["copies"] if copy["chosen"]), None)
    named = f"named by --library or {search.OVERRIDE}"
    rows = {
        "version": report["cudnn"] or "none loaded",
        "built for": report["cudnn_cuda"] and f"CUDA {report['cudnn_cuda']}",
        "path": report["cudnn_path"],
        "chosen": source
        and (named if source == search.OVERRIDE else f"first in the search ({source})"),
        "cuBLASLt": report["cublasLt"],
        "NVRTC": report["nvrtc"],
    }
    return [(key, value) for key, value in rows.items() if value]


def _sublibrary(part: Facts) -> list[str]:
    state = "loaded" if part["loaded"] else "not loaded" if part["path"] else "MISSING"
    return [part["name"], part["version"] or "?", state, part["path"] or ""]


def _copy(copy: Facts) -> list[str]:
    version = copy["version"] or copy["major"] or "?"
    return [f"{'*' if copy['chosen'] else ' '} {version}", copy["source"], copy["path"]]


def _framework(framework: Facts) -> list[str]:
    path = framework["cudnn_path"]
    return [
        f"{framework['name']} {framework['version']}",
        f"built for cuDNN {framework['built_for']}",
        f"loads {framework['cudnn'] or '?'} from {path}" if path else "has none on its run path",
    ]


def _gpu(gpu: Facts) -> list[str]:
    traits = {
        "exclusive-process mode": gpu["exclusive"],
        "no memory pools": not gpu["memory_pools"],
    }
    return [
        gpu["ordinal"],
        gpu["name"],
        f"compute capability {gpu['compute_capability']}",
        f"{gpu['memory'] / 2**30:.1f} GiB",
        f"tanh {gpu['operation']}",
        ", ".join(trait for trait, applies in traits.items() if applies),
    ]
