"""Files that the second release wrote open whole."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

from symlr.cli import main
from symlr.files import read_matrix

RELEASED = Path(__file__).parent / "release-2"
MATRICES = json.loads((RELEASED / "matrices.json").read_text())


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_has_every_digit_and_every_name(name):
    (values, rows, columns), wanted = read_matrix(RELEASED / name), MATRICES[name]
    assert sparse.issparse(values) == name.startswith("sparse")
    values = values.toarray() if sparse.issparse(values) else values
    np.testing.assert_array_equal(values, np.array(wanted["values"], float))
    assert (rows, columns) == (wanted["rows"], wanted["columns"])


@pytest.mark.parametrize("records", [6, 3])
def test_a_checkpoint_resumes(records, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = b"".join((RELEASED / "single.jsonl").read_bytes().splitlines(keepends=True)[: 1 + records])
    (path := Path("single.jsonl")).write_bytes(kept)
    command = shlex.split((RELEASED / "commands.txt").read_text())
    result = CliRunner().invoke(main, [*command, "--samples", "3", "--format", "json"])
    assert result.exit_code == 0, result.output
    assert path.read_bytes().startswith(kept) and len(path.read_bytes().splitlines()) == 7
    if records == 6:  # what is computed again follows today's solver
        found, wanted = json.loads(result.stdout), json.loads((RELEASED / "single.json").read_text())
        for row, stored in zip(found["simulated"], wanted["simulated"], strict=True):
            assert {name: row[name] for name in stored} == pytest.approx(stored, abs=1e-14)
