"""Programs that conda-forge lacks, from the distribution's packages."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from autoscaler.sandbox.servers.programs import cache_directory


def debian_program(name):
    """The program that the package of the same name holds. It is unpacked into the cache, without root."""
    program = cache_directory() / "programs" / name / name
    if program.exists():
        return program
    if not shutil.which("apt-get"):
        pytest.skip(f"{name} comes from Debian's or Ubuntu's packages")
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        # Settings are read in order, so these take away the hooks that would clean the machine's own cache.
        settings = Path(folder, "apt.conf")
        settings.write_text(
            f'Dir::State::Lists "{folder}/lists"; Dir::Cache "{folder}";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-qq", "-c", settings]
        subprocess.run([*apt, "update"])  # One unreachable source of many need not matter.
        subprocess.run([*apt, "download", name], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "-x", *Path(folder).glob("*.deb"), f"{folder}/files"], check=True)
        with suppress(FileExistsError):  # Another worker was quicker.
            program.hardlink_to(Path(folder, "files", "usr", "bin", name))
    return program
