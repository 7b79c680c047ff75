"""A program that reads only the JSON sees every warning, and a formula reaches the command as it was typed."""

import json
import os
import shlex
import sys

import click.core
import pytest
from click.testing import CliRunner

from symlr.api.table import Table, keeps_warnings
from symlr.cli import main
from symlr.errors import SymlrWarning, warn
from symlr.sweeps.sweep import sweep

HEAVY = "'z + w' --noise 'gamma(3)'"  # its score has no fourth moment


@pytest.mark.parametrize(
    "command",
    [
        f"derive {HEAVY}",
        "derive 'z + w' --noise 'normal(0, s)' --maximize s=1:2",
        f"predict {HEAVY} --prior rademacher",
        f"predict {HEAVY} --prior rademacher --gamma 2",
        f"phases {HEAVY} --prior 'bernoulli(rho)' --vary rho=0.5",
        f"sample {HEAVY} --prior rademacher --gamma 2 --n 9 --out y.npy",
        f"simulate {HEAVY} --prior rademacher --gamma 2 --n 60 --samples 2 --no-progress",
    ],
)
def test_json_lists_what_standard_error_shows(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, [*shlex.split(command), "--format", "json"])
    shown = {line.removeprefix("Warning: ") for line in result.stderr.splitlines()}
    assert shown
    assert set(json.loads(result.stdout)["warnings"]) == shown


def test_a_table_keeps_the_warnings_of_its_workers():
    def instance(point, rng):
        warn(f"At {point}.")
        return {}

    @keeps_warnings
    def make():
        sweep(instance, [1, 2], samples=2, jobs=2)
        return Table([])

    with pytest.warns(SymlrWarning):
        assert sorted(make().to_dict()["warnings"]) == ["At 1.", "At 2."]


def test_on_windows_a_formula_is_not_a_pattern_of_file_names(tmp_path, monkeypatch, capsys):
    class Windows:
        name = "nt"

        def __getattr__(self, key):
            return getattr(os, key)

    (tmp_path / "w+z+2").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.core, "os", Windows())
    monkeypatch.setattr(sys, "argv", ["symlr", "derive", "w+z*2", "--format", "json"])
    with pytest.raises(SystemExit):
        main()
    assert json.loads(capsys.readouterr().out)["information"] == "1/4"
