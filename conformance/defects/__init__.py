"""cuDNN's known defects."""

from conformance.case import Case
from conformance.defects.signature import Defect
from conformance.defects.table import TABLE

DEFECTS = {defect.name: defect for defect in TABLE}


def suspects(case: Case, target: str) -> list[Defect]:
    """The defects that may show in a case. Targets other than cuDNN's have none."""
    return [defect for defect in TABLE if target in defect.targets and defect.applies(case)]
