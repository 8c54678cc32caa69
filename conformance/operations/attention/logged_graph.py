"""Finding one's way through an attention graph, as cuDNN logs it in JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from conformance.audit.fields import NoCaseError
from conformance.audit.logged import kind_of

Node = dict[str, Any]
_ROW, _KEY, _NUMBER = "axis 2", "axis 3", "number"


class LoggedGraph:
    def __init__(self, graph: dict[str, Any]) -> None:
        self.nodes: list[Node] = graph["nodes"]
        self.tensors = {tensor["name"]: tensor for tensor in graph["tensors"]}
        self.is_gradient = "BWD" in graph["finalizeMode"]
        self._writers = {node.get("Y", node.get("matC")): node for node in self.nodes}

    @staticmethod
    def kind(node: Node) -> str:
        """Such as MATMUL, or for a pointwise node its mode."""
        return kind_of(node.get("pointwiseMode") or node["operation"]).removeprefix(
            "CUDNN_POINTWISE_"
        )

    def kinds(self) -> Counter[str]:
        return Counter(map(self.kind, self.nodes))

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes if self.kind(node) == kind]

    def is_real(self, uid: str) -> bool:
        return not self.tensors[uid]["isVirtual"]

    def is_ragged(self, uid: str) -> bool:
        return bool(self.tensors[uid].get("isRagged"))

    def value(self, uid: str) -> float | None:
        found = self.tensors.get(uid, {}).get("value")
        return None if found is None else float(found)

    def reader_of(self, uid: str) -> Node:
        (node,) = (node for node in self.nodes if uid in (node.get("X"), node.get("B")))
        return node

    def destination(self, uid: str) -> str:
        """Where a product ends up, once its heads are added or its type is changed."""
        readers = [node["Y"] for node in self.nodes if node.get("X") == uid]
        return str(readers[0]) if readers else uid

    def upstream(self, node: Node) -> Iterator[Node]:
        """The nodes that the scores have been through, back to their product."""
        for _ in self.nodes:
            yield (node := self._writers[node["X"]])
            if self.kind(node) == "MATMUL":
                return

    def has_usual_arithmetic(self) -> bool:
        """Whether it computes in float32, and hides a key by a score that leaves it no weight."""
        precisions = {node.get("mathPrec", "FLOAT").rpartition("_")[2] for node in self.nodes}
        fills = [self.value(node["B"]) for node in self.of_kind("BINARY_SELECT")]
        is_hidden = all(fill is None or fill < -1e30 for fill in fills)
        return is_hidden and precisions <= {"FLOAT", "INT32", "BOOLEAN"}

    def band(self) -> tuple[int | None, int | None]:
        """`ahead` and `window` from the top left, as if all sequences were empty."""
        ahead = window = None
        for node in self.of_kind("CMP_GE"):  # row + ahead >= key
            ahead = self._margin(node, _ROW, _KEY)
        for node in self.of_kind("CMP_GT"):  # key + window > row
            window = self._margin(node, _KEY, _ROW)
        return ahead, window

    def _margin(self, comparison: Node, left: str, right: str) -> int:
        terms = self._terms(comparison["X"])
        terms.subtract(self._terms(comparison["B"]))
        if (terms[left], terms[right]) != (1, -1):
            raise NoCaseError("its mask is no band")
        return terms[_NUMBER]

    def _terms(self, uid: str) -> Counter[str]:
        """An index expression, as the factors of the row, the key and 1."""
        if not (node := self._writers.get(uid)):
            if self.tensors[uid]["isByValue"] and self.value(uid) is None:
                raise NoCaseError("the log lacks the width of its mask")
            return Counter({_NUMBER: int(self.value(uid) or 0)})
        if self.kind(node) == "GEN_INDEX":
            return Counter({f"axis {node['axis']}": 1})
        terms = self._terms(node["X"])
        (terms.subtract if self.kind(node) == "SUB" else terms.update)(self._terms(node["B"]))
        return terms
