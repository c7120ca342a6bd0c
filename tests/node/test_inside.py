"""The namespaces, seen from inside."""

import os
from pathlib import Path

import pytest

from autoscaler.sandbox import SandboxError
from tests.rigs.realnode import network


def test_the_machines_settings_are_read_only_and_its_network_is_out_of_sight(node):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    cgroups = [path for _, path, kind, *_ in mounts if kind.startswith("cgroup")]
    assert cgroups
    for path in (*cgroups, "/sys", "/proc/sys/kernel", "/proc/sys/vm"):
        assert os.statvfs(path).f_flag & os.ST_RDONLY, path
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert {route.split()[0] for route in routes} == {"pods"}


def test_a_second_node_is_refused(node):
    with pytest.raises(SandboxError, match="a run of its own"):
        network.add_bridge()
