"""Runs a command in new user, mount, PID, network, UTS and IPC namespaces.

Inside, the machine's cgroups and sysctls are read-only, there is no way out to a network, and the folders
in which a node keeps its state are in memory. When the command ends, so does all that it started.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.servers.programs import ETCD, KUBERNETES_VERSION, PROMETHEUS, install, require_linux

CNI_PLUGINS = Path("/usr/lib/cni")
BUSYBOX = Path("/bin/busybox")
_PACKAGES = {
    "unshare": "util-linux",
    "ip": "iproute2",
    "containerd": "containerd",
    "runc": "runc",
    str(CNI_PLUGINS / "bridge"): "containernetworking-plugins",
}
_PRIVATE_FOLDERS = ("/run", "/var/lib", "/var/log")
_MARK = Path("/run/batch-autoscaler-isolated")
_TEMPORARY = Path("/run/tmp")
_NAMESPACES = ("--mount", "--pid", "--fork", "--mount-proc", "--net", "--uts", "--ipc")
_FIRST_PROCESS = "from tests.rigs.realnode.isolation import first_process; first_process()"


def run_isolated(command: Sequence[str]) -> int:
    """Return the command's exit status. Raises SandboxError, with the reason, where this cannot work."""
    require_namespaces()
    if missing := missing_packages():
        raise SandboxError(f"The real node needs more programs: apt-get install {' '.join(missing)}")
    for spec in (f"kubernetes-server=={KUBERNETES_VERSION}", ETCD, PROMETHEUS):
        install(spec, lambda message: print(message, file=sys.stderr))  # Inside, nothing can be fetched.
    ours, theirs = socket.socketpair()
    line = theirs.fileno()
    # Only a process outside can map ids, and the rest of the namespaces need them mapped.
    once_mapped = ["bash", "-c", f'echo >&{line} && read -r -u {line} && exec "$@"', "bash"]
    first = [sys.executable, "-c", _FIRST_PROCESS, str(line), *command]
    with theirs:
        process = subprocess.Popen(
            ["unshare", "--user", *once_mapped, "unshare", *_NAMESPACES, *first], pass_fds=[line]
        )
    with process, ours:
        ours.recv(1)
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{process.pid}/{name}").write_text("0 0 65536\n")
        ours.sendall(b"\n")
        return process.wait()


def missing_packages() -> list[str]:
    """The Debian packages that a real node needs, and that this machine lacks."""
    missing = [package for program, package in _PACKAGES.items() if not shutil.which(program)]
    static = BUSYBOX.exists() and subprocess.run(["ldd", BUSYBOX], capture_output=True).returncode != 0
    return missing if static else [*missing, "busybox-static"]


def require_namespaces() -> None:
    require_linux()
    if os.geteuid() != 0:
        raise SandboxError("The real node needs root, to give its containers their user ids")
    try:
        run("unshare", "--user", "--map-root-user", *_NAMESPACES, "true")
    except SandboxError as error:
        raise SandboxError(f"The real node needs namespaces, which this machine refuses. {error}") from None


def require_isolated() -> None:
    if not _MARK.exists():
        raise SandboxError(
            "The real node runs only in namespaces of its own. "
            "Start this with `python -m tests.rigs.realnode` in place of `python`."
        )


def run(*command: str | Path) -> None:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise SandboxError(f"Cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SandboxError(f"`{' '.join(map(str, command))}` failed: {done.stdout.strip()}")


def first_process() -> None:
    """Be process 1 of the namespaces. The kernel kills all the others when it exits."""
    if os.getpid() != 1:
        raise SandboxError("This is not the first process of new namespaces")
    line, command = int(sys.argv[1]), sys.argv[2:]

    def end_with_the_caller() -> None:
        os.read(line, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_caller, daemon=True).start()
    try:
        _seal()
    except SandboxError as error:
        sys.exit(f"Cannot isolate the real node. {error}")
    child = subprocess.Popen(command, env={**os.environ, "TMPDIR": str(_TEMPORARY)})
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle.
    while (ended := os.wait())[0] != child.pid:
        pass  # An orphan.
    code = os.waitstatus_to_exitcode(ended[1])
    sys.exit(code if code >= 0 else 128 - code)


def _seal() -> None:
    # Root here is root outside, whom the kernel lets write these. A kubelet would.
    run("mount", "--bind", "/proc/sys/net", "/proc/sys/net")
    run("mount", "--rbind", "/proc/sys", "/proc/sys")
    mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
    for path in {"/proc/sys", *(each for each in mounts if Path(each).is_relative_to("/sys"))}:
        run("mount", "--options", "remount,bind,ro", path)
    for folder in _PRIVATE_FOLDERS:
        run("mount", "--no-mtab", "--types", "tmpfs", "tmpfs", folder)
    run("mount", "--make-rshared", "/")
    run("ip", "link", "set", "lo", "up")
    _TEMPORARY.mkdir()
    _MARK.touch()
