"""Run an attention case on cuDNN's first choice and through PyTorch, with cuDNN's API log on.

`python tests/support/attention_logs.py ID...` prints, as JSON, each side's nodes and digests.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

_TENSOR = re.compile(r"(\w+): type=CUDNN_BACKEND_TENSOR_DESCRIPTOR:\n((?:i! +\w+: .*val=.*\n)+)")


def last_graph(log):
    """Each node of the last execution. A tensor is named by the order in which it first appears."""
    record = [r for r in log.split("\nI! ") if "cudnnBackendExecute()" in r and "opGraph" in r][-1]
    body, _, engine = record[record.index("operation:") :].partition("engine_id")
    names = {}

    def tensor(found):
        facts = dict(re.findall(r"(\w+): .*val=(.*);", found[2]))
        facts["uid"] = names.setdefault(facts["uid"], len(names))
        if facts["isVirtual"] == "true":
            del facts["strideA"]
        return f"{found[1]} {facts}\n"

    nodes = _TENSOR.sub(tensor, body).split("operation:")[1:]
    return [re.sub(r"(i!)?\s+", " ", node) for node in nodes], re.search(r"val=(\d+)", engine)[1]


def compared(case_id, log):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    from conformance import targets
    from conformance.cases import ids
    from conformance.judging import checks
    from conformance.judging.judge import digest

    case, sides = ids.parse(case_id), {}
    for name in "torch-cuda", "cudnn":
        arena = checks.prepared(case)
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            assert not (findings := checks.attempt(targets.load(name), case, arena)), findings
        nodes, engine = last_graph(log.read_text())
        bits = {output: digest(arena.arrays[output]) for output in case.outputs}
        sides[name] = {"nodes": nodes, "engine": engine, "bits": bits}
    return sides


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        os.environ |= {"CUDNN_LOGLEVEL_DBG": "3", "CUDNN_LOGDEST_DBG": str(path)}
        print(json.dumps({case_id: compared(case_id, path) for case_id in sys.argv[1:]}))
