import subprocess
import sys
from pathlib import Path

import pytest

from sldnet.cli import ALIASES, main

TOOLS = sorted((Path(__file__).parents[1] / "tools").glob("*.py"))


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True)


@pytest.mark.parametrize("script", TOOLS, ids=lambda path: path.name)
def test_each_script_is_a_subcommand(script, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([script.stem, "--help"])
    usage = f"usage: sldnet {ALIASES.get(script.stem, script.stem)} "
    assert capsys.readouterr().out.startswith(usage)
    assert python(script, "--help").stdout.startswith(usage)


def test_help_does_not_wait_for_caffe():
    result = python("-X", "importtime", "-m", "sldnet", "--help")
    assert "segment" in result.stdout
    assert "caffe" not in {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_a_mistake_gets_one_line(tmp_path):
    result = python("-m", "sldnet", "prepare", "cfpd", tmp_path / "gone", "--out", tmp_path / "o")
    assert result.returncode == 1
    assert result.stderr == f"sldnet: error: {tmp_path / 'gone'}: no such file or folder\n"
