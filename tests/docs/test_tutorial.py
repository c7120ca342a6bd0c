"""docs/tutorial.md, typed into the shell that it opens."""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_runs_and_prints_what_it_shows():
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / "tutorial.md").read_text(), re.M | re.S)
    typed = "".join(text for language, text in blocks if language == "sh")
    done = subprocess.run(
        [sys.executable, DOCS / "tutorial.py"],
        input=f"set -eu\n{typed}",
        capture_output=True,
        text=True,
        timeout=170,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr

    shown = [line for language, text in blocks if language == "text" for line in text.splitlines()]
    assert shown
    for line in shown:
        # Counts depend on timing. The sizes that the page is about are checked below.
        assert re.search(
            r"\s+".join(re.sub(r"\d+", r"\\d+", re.escape(w)) for w in line.split()), done.stdout
        )
    assert "max is 8" in done.stdout
    assert "Draining" in done.stdout
    assert done.stdout.endswith("parallelism is 2\n")
