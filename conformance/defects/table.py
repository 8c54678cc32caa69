"""The one table of known defects."""

from conformance.defects.signature import Defect

TABLE: list[Defect] = []
