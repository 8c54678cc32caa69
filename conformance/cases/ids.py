"""Reading a case from its id."""

from conformance.cases import options
from conformance.cases.case import Case
from conformance.cases.engines import GRAPH, PRECOMPILED, SAMPLED
from conformance.cases.grammar import Parts, split
from conformance.cases.layouts import own_layouts, view_of
from conformance.cases.numerics import FORMATS
from conformance.errors import UsageError
from conformance.operations import OPERATIONS

MOST_ELEMENTS = 2**32
LARGE = 2**24  # a case with more elements is not in the default run
MOST_AXES = 8
LONGEST_ID = 2000
_SHOWN = 400  # characters of a wrong one
GRAMMAR = "OPERATION/MODE/DIRECTION/DTYPE/SHAPE[/OPTION...]"


def parse(text: str) -> Case:
    """Return the case that an id names. Case, spaces and the order of options do not matter."""
    try:
        if len(text) > LONGEST_ID:
            raise ValueError(f"it has over {LONGEST_ID} characters")
        return validated(_read([part.strip() for part in text.lower().split("/")]))
    except ValueError as error:
        raise UsageError(f"{text[:_SHOWN]!r} is not a case id: {error}") from None


def _read(parts: list[str]) -> Case:
    if len(parts) < 5:
        raise ValueError(f"an id is {GRAMMAR}")
    operation = OPERATIONS[options.one_of(OPERATIONS)(parts[0])]
    mode = options.one_of(operation.modes)(parts[1])
    direction = options.one_of(operation.directions)(parts[2])
    return operation.case(mode, direction, options.one_of(FORMATS)(parts[3]), *parts[4:])


def validated(case: Case) -> Case:
    """Return a case in its canonical form, or raise ValueError."""
    if min(case.shape) < 1 or len(case.shape) > MOST_AXES:
        raise ValueError(f"a shape has 1 to {MOST_AXES} sizes, each at least 1")
    own = own_layouts(case.options.get("strides"))
    plain = case.operation.normalized(case.but(strides=None) if own else case)
    if plain.cost > MOST_ELEMENTS:
        raise ValueError(f"it has {plain.cost} elements, and the limit is 2^32")
    for name in own:
        _check_strides(plain, name, own)
    return plain.but(strides=case["strides"]) if own else plain


def _check_strides(case: Case, name: str, own: dict[str, str]) -> None:
    tensor = case.tensors[options.one_of(case.tensors)(name)]
    view = view_of(own[name], tensor.shape)
    if len(view.strides) != len(tensor.shape):
        raise ValueError(f"{name} needs {len(tensor.shape)} strides")
    if view.span > MOST_ELEMENTS:
        raise ValueError(f"{name} spans {view.span} elements, and the limit is 2^32")
    if name in case.outputs and view.overlaps_itself:
        raise ValueError(f"the elements of {name} would overlap")
    if any(t.replaces and own.get(key) != own.get(t.replaces) for key, t in case.tensors.items()):
        raise ValueError("inplace needs the same strides in and out")


def is_case(text: str) -> bool:
    """Whether an id is one that `parse` reads, and not a named case's or another release's."""
    try:
        return bool(parse(text))
    except UsageError:
        return False


def engine(case_id: str) -> str | None:
    """The `engine=` of any id: empty if it means every engine, and None if it has no engines."""
    parts = split(case_id)
    known = OPERATIONS[parts.operation].options if parts.operation in OPERATIONS else {}
    if "engine" not in known or (GRAPH in known and GRAPH not in parts.rest):
        return None
    return dict(word.partition("=")[::2] for word in parts.rest).get("engine", "")


def engine_number(case_id: str) -> str:
    """The engine or the algorithm that any id pins, without its knobs."""
    return (engine(case_id) or "").partition(",")[0]


def is_sample(case_id: str) -> bool:
    """Whether an id leaves out configurations for the time that they take to compile."""
    return engine(case_id) in (PRECOMPILED, SAMPLED)


def planned_problem(case_id: str) -> Parts:
    """What the ids of cases that have the very same plans have in common."""
    parts = split(case_id)
    if parts.operation not in OPERATIONS:
        return parts
    known, (shape, *given) = OPERATIONS[parts.operation].options, parts.rest
    kept = (word for word in given if not known[word.partition("=")[0]].keeps_plans)
    return parts._replace(rest=(shape, *kept))


def plan_family(case_id: str) -> Parts:
    """What the ids of cases that may share a plan have in common. Each example stands alone."""
    parts = split(case_id)
    if parts.operation not in OPERATIONS:
        return parts if parts.operation == "example" else parts._replace(rest=())
    known, (_, *given) = OPERATIONS[parts.operation].options, parts.rest
    return parts._replace(rest=tuple(w for w in given if known[w.partition("=")[0]].picks_plans))
