"""The namespaces, seen from the machine. Only these tests run outside them."""

import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import eventually_sync

ISOLATED = [sys.executable, "-m", "tests.rigs.realnode"]


def processes_with(word):
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [entry] * (word.encode() in entry.read_bytes())
    return found


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_nothing_outlives_the_command_or_its_caller(ending):
    script = """
import subprocess, sys
subprocess.Popen(["sleep", "987.654"], start_new_session=True)
print("started", flush=True)
sys.stdin.readline()
sys.exit(3)
"""
    with subprocess.Popen([*ISOLATED, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        assert processes_with("sleep\x00987.654")
        if ending == "exits":
            caller.stdin.close()
            assert caller.wait(30) == 3
        else:
            caller.kill()
        eventually_sync(lambda: processes_with("987.654"), equals=[])


def state_of_the_machine():
    # Those that a kubelet sets as it starts, and one of a pod network's.
    sysctls = ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"]
    sysctls += ["kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes", "net/ipv4/ip_forward"]
    folders = ["/etc/cni", "/opt/containerd", "/run/containerd", "/usr/libexec/kubernetes"]
    folders += ["/var/lib/cni", "/var/lib/kubelet", "/var/log/pods"]
    return {
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
        "folders": [folder for folder in folders if Path(folder).exists()],
        "cgroups": {*Path("/sys/fs/cgroup").glob("**/k8s.io"), *Path("/sys/fs/cgroup").glob("**/kubepods*")},
        "interfaces": socket.if_nameindex(),
        "mounts": Path("/proc/mounts").read_text(),
    }


def test_a_node_with_a_running_pod_changes_nothing_on_the_machine():
    script = """
import sys
from tests.rigs import RealNode, Sandbox
from tests.support import Api, eventually_sync, job
with Sandbox(prometheus=False) as sandbox, RealNode(sandbox) as node, Api(sandbox) as api:
    queue = node.queue("work")
    [item] = queue.put(600)
    api.create(job("work", pod_spec={"containers": [node.worker(queue)]}))
    eventually_sync(lambda: item.started, timeout=60)
    print("started", flush=True)
    sys.stdin.readline()
"""
    before = state_of_the_machine()
    with subprocess.Popen([*ISOLATED, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        assert state_of_the_machine() == before
    assert (caller.returncode, state_of_the_machine()) == (0, before)
