"""All that the conformance suite may use beyond the public names. It is no promise to users.

`machine` does without NumPy, for the sake of `report`. `calls` has the rest.
"""
