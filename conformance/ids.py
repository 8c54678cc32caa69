"""Reading a case from its id."""

from conformance import options
from conformance.case import Case
from conformance.data import INTEGER_PATTERNS
from conformance.errors import UsageError
from conformance.numerics import FORMATS
from conformance.operations import OPERATIONS

MOST_ELEMENTS = 2**32
LARGE = 2**24  # a case with more elements is not in the default run
MOST_AXES = 8
LONGEST_ID = 400
GRAMMAR = "OPERATION/MODE/DIRECTION/DTYPE/SHAPE[/OPTION...]"


def parse(text: str) -> Case:
    """Return the case that an id names. Case, spaces and the order of options do not matter."""
    try:
        if len(text) > LONGEST_ID:
            raise ValueError(f"it has over {LONGEST_ID} characters")
        return validated(_read([part.strip() for part in text.lower().split("/")]))
    except ValueError as error:
        raise UsageError(f"{text[:LONGEST_ID]!r} is not a case id: {error}") from None


def _read(parts: list[str]) -> Case:
    if len(parts) < 5:
        raise ValueError(f"an id is {GRAMMAR}")
    operation = OPERATIONS[options.one_of(OPERATIONS)(parts[0])]
    mode = options.one_of(operation.modes)(parts[1])
    backward = options.one_of(("forward", "backward"))(parts[2]) == "backward"
    dtype, shape = options.one_of(FORMATS)(parts[3]), options.sizes(parts[4])
    settings = {}
    for part in parts[5:]:
        name, _, value = map(str.strip, part.partition("="))
        if options.one_of(operation.options)(name) in settings:
            raise ValueError(f"{name} is given twice")
        try:
            settings[name] = operation.options[name].read(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return Case(operation, mode, backward, dtype, shape, settings)


def validated(case: Case) -> Case:
    """Return a case in its canonical form, or raise ValueError."""
    if min(case.shape) < 1 or len(case.shape) > MOST_AXES:
        raise ValueError(f"a shape has 1 to {MOST_AXES} sizes, each at least 1")
    case = case.operation.normalized(case)
    if case.cost > MOST_ELEMENTS:
        raise ValueError(f"it has {case.cost} elements, and the limit is 2^32")
    if (case["dy"] or case["chained"]) and not case.backward:
        raise ValueError("only a gradient has a dy, or can be chained")
    if case["inplace"] and case["in"] != case["out"]:
        raise ValueError("inplace needs the same layout in and out")
    if case.number.is_integer and case["data"] not in INTEGER_PATTERNS:
        raise ValueError(f"int8 data must be one of {', '.join(INTEGER_PATTERNS)}")
    return case
