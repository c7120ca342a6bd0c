"""The Dockerfile's image, built with no container registry and, once `fetch` is done, with no network."""

import os
import platform
import subprocess
import sys
import tarfile
import tomllib

from autoscaler import __version__
from autoscaler.sandbox import programs
from deploy.generate import ROOT
from tests.rigs.realnode.isolation import run

REPOSITORY = "localhost/batch-autoscaler"
WHEELS = "NODE_TEST_WHEELS"


def base_archive():
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    return programs.cache_directory() / "images" / f"python-{release}.tar"


def fetch(wheels):
    """Get a base with Python from the machine's apt sources, and the wheels with its pip settings."""
    if not base_archive().exists():
        _bootstrap(base_archive())
    with tarfile.open(base_archive()) as base:
        version = base.getmember("./usr/bin/python3").linkname.removeprefix("python")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    print("Fetching the image's wheels", flush=True)
    run(
        *(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--dest",
            wheels,
            "--constraint",
            ROOT / "constraints.txt",
        ),
        *("--python-version", version, "--only-binary", ":all:"),
        *project["project"]["dependencies"],
        *project["build-system"]["requires"],
    )


def _bootstrap(archive):
    print(f"Making a base image in {archive} (first run only)", flush=True)
    system = platform.freedesktop_os_release()
    release = system["VERSION_CODENAME"]
    listing = ["apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"]
    listing += ["Created-By: Packages", f"Origin: {system['ID'].title()}", f"Codename: {release}"]
    if not subprocess.check_output(listing):
        subprocess.run(["apt-get", "update", "-qq"])
    sources = "\n".join(dict.fromkeys(subprocess.check_output(listing, text=True).splitlines()))
    archive.parent.mkdir(parents=True, exist_ok=True)
    partial = archive.with_suffix(f".{os.getpid()}.tar")
    run(
        *("mmdebstrap", "--mode=unshare", "--variant=essential", "--dpkgopt=force-unsafe-io"),
        "--include=python3-pip,python3-venv,python-is-python3",
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
        *(release, partial, sources),
    )
    partial.rename(archive)


def build(folder):
    """Return the image's archive."""
    buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/storage", f"--runroot={folder}/run"]
    run(*buildah, "from", "--name=base", "scratch")
    run(*buildah, "add", "base", base_archive(), "/")
    run(*buildah, "config", "--env=PATH=/usr/bin:/bin", "base")
    run(*buildah, "commit", "--rm", "base", "localhost/python")
    (folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
    archive = folder / "image.tar"
    run(
        *(
            *buildah,
            "build",
            "--isolation=chroot",
            "--pull-never",
            "--build-arg=PYTHON_IMAGE=localhost/python",
        ),
        *(f"--volume={os.environ[WHEELS]}:/wheels", f"--volume={folder}/pip.conf:/etc/pip.conf"),
        *(f"--tag=docker-archive:{archive}:{REPOSITORY}:{__version__}", ROOT),
    )
    return archive
