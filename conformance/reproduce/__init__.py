"""Writing a case as a program that needs only nvcc and cuDNN.

`search` runs the case and picks an engine. `calls` gets its call records, `fills` its inputs and
`expected` its outputs. `program` puts them into C++, with what it needs of `helpers.cu`.
"""
