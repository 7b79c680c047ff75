"""Reading and writing matrices in the formats that people keep them in."""

from symlr.files.cells import inert
from symlr.files.labelled import Labelled
from symlr.files.reading import read_matrix
from symlr.files.whole import PathLike, require_writable, whole_file
from symlr.files.writing import write_matrix

__all__ = [
    "Labelled",
    "PathLike",
    "inert",
    "read_matrix",
    "require_writable",
    "whole_file",
    "write_matrix",
]
