"""The image's install steps, the wheel and a git URL, in one clean environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autoscaler import __version__
from autoscaler.cli.app import COMMANDS
from deploy.generate import ROOT
from tests.support.chart import one, render

_INSTRUCTIONS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.M)
_IMPORT_THE_CONTROLLER = "import autoscaler.controller.process.controller as module; print(module.__file__)"


def instructions(keyword):
    return [rest for word, rest in _INSTRUCTIONS if word == keyword]


def run(*command, cwd, path, stdin=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment |= {"PATH": f"{path}:{os.environ['PATH']}", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Image:
    """The Dockerfile's steps, in a folder: the tests' Python stands in for the base image's."""

    def __init__(self, folder):
        self.folder, self.source, self.venv = folder, folder / "src", folder / "venv"
        self.source.mkdir()
        for copy in instructions("COPY"):
            *names, destination = copy.split()
            for name in [] if copy.startswith("--from") else names:
                assert f"!{name}" in (ROOT / ".dockerignore").read_text().split()
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, self.source / destination, ignore=lambda *_: ["__pycache__"])
                else:
                    shutil.copy(ROOT / name, self.source / destination)
        self.build(extras="")

    def build(self, extras):
        [step] = instructions("RUN")
        self.outside("sh", "-c", step.replace("/opt/venv", str(self.venv)), cwd=self.source, EXTRAS=extras)

    def outside(self, *command, cwd=None, **variables):
        return run(*command, cwd=cwd or self.folder, path=Path(sys.executable).parent, **variables)

    def inside(self, *command, **options):
        return run(*command, cwd=self.folder, path=self.venv / "bin", **options)

    def pip(self, *arguments):
        return self.outside("python", "-m", "pip", "--python", self.venv / "bin" / "python", *arguments)

    def packages(self):
        found = (path.stem.split("-") for path in self.venv.glob("lib/*/site-packages/*.dist-info"))
        return {re.sub(r"[_.]", "-", name.lower()): version for name, version in found}

    def check(self):
        [program] = json.loads(*instructions("ENTRYPOINT"))
        assert self.inside(program, "--version") == f"batch-autoscaler {__version__}\n"
        assert self.inside("python", "-c", _IMPORT_THE_CONTROLLER).startswith(str(self.venv))
        self.inside(program, "validate", "-", stdin=(ROOT / "deploy/examples/deadline.yaml").read_text())
        # The help imports every command, so none may need an extra just to load.
        assert set(COMMANDS) <= set(self.inside(self.venv / "bin/kubectl-batch_autoscaler", "--help").split())


# One test, so that xdist does not build an environment for each part.
@pytest.mark.timeout(600)
def test_the_image_the_wheel_and_a_git_url_run_outside_the_checkout(tmp_path):
    image = Image(tmp_path)
    image.check()
    [container] = one(render(), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert "--leader-elect" in image.inside("batch-autoscaler", *container["args"], "--help")
    pins = {line.split(" ;")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    packages = image.packages()
    assert {f"{name}=={version}" for name, version in packages.items()} - pins == {
        f"batch-autoscaler=={__version__}"
    }
    assert not {"botocore", "requests", "matplotlib", "pip", "py-rattler"} & packages.keys()

    image.build(extras="cloud")
    libraries = (
        "botocore.auth, authlib.integrations.requests_client, google.auth.transport.requests, azure.identity"
    )
    image.inside("python", "-c", f"import {libraries}")

    clone = tmp_path / "clone"
    unwanted = shutil.ignore_patterns(".git", *(ROOT / ".gitignore").read_text().replace("/", "").split())
    shutil.copytree(ROOT, clone, ignore=unwanted)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "."), (*author, "commit", "--message", "The working tree")):
        image.outside("git", *arguments, cwd=clone)
    image.outside("python", "-m", "hatchling", "build", "--target", "wheel", cwd=clone)
    [wheel] = (clone / "dist").iterdir()
    for requirement in (wheel, f"git+{clone.as_uri()}"):
        image.pip("install", "--force-reinstall", "--no-deps", requirement)
        image.check()


def test_the_image_runs_as_a_numbered_user_that_is_not_root():
    [user] = instructions("USER")
    assert all(int(number) > 0 for number in user.split(":"))
