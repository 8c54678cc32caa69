"""The operations. Each folder holds one operation's cases, reference and error bound."""

from conformance.case import Operation
from conformance.operations.activation import ACTIVATION
from conformance.operations.pooling import POOLING
from conformance.operations.softmax import SOFTMAX

OPERATIONS: dict[str, Operation] = {item.name: item for item in (ACTIVATION, POOLING, SOFTMAX)}
