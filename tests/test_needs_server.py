"""What `make test-fast` selects, shown on a small suite."""

import subprocess
import sys
from pathlib import Path

SUITE = """
import pytest

from autoscaler.sandbox import programs
from tests.rigs import Sandbox
from tests.support.chart import render


@pytest.fixture(scope="module")
def cluster():
    with Sandbox() as running:
        yield running


@pytest.fixture
def built_on_it(cluster): ...


def test_plain(tmp_path): ...
def test_through_fixtures(built_on_it): ...
def test_through_helpers(): (lambda: render())()
def test_through_a_module(): programs.install(programs.ETCD)
def test_unforeseen(): globals()["Sandbox"]().__enter__()
"""


def test_tests_that_start_servers_are_left_out_and_one_that_is_missed_fails(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_suite.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = server\naddopts = --import-mode=importlib\n")
    command = [sys.executable, "-m", "pytest", tmp_path, "-p", "tests.needs_server", "-m", "not server"]
    said = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 3 deselected" in said
    assert "::test_unforeseen" in said
    assert "this test needs pytest.mark.server" in said
