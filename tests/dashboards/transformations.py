"""From a table's results to its rows: by a model, or by Grafana's own library under `make test-grafana`."""

import json
import os
import subprocess
from pathlib import Path


def transformed(results, steps):
    """`results` has pairs of labels and a value for each refId. An empty cell is left out of its row."""
    frames = [_frame("Value" + f" #{ref}" * (len(results) > 1), series) for ref, series in results.items()]
    if modules := os.environ.get("GRAFANA_MODULES"):
        done = subprocess.run(
            ["node", Path(__file__).with_suffix(".cjs")],
            input=json.dumps({"frames": frames, "steps": steps}),
            env={**os.environ, "NODE_PATH": modules},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        frames = json.loads(done.stdout)
    else:
        for step in steps:
            frames = _MODELS[step["id"]](frames, step["options"])
    assert len(frames) <= 1, "Grafana would show one of several tables"
    return [{name: cell for name, cell in row.items() if cell is not None} for row in _rows(*frames or [{}])]


def _frame(value_name, series):
    """As the Prometheus data source makes it: an empty result still has a time and a value field."""
    names = sorted({name for labels, _ in series for name in labels})
    fields = {name: [labels.get(name, "") for labels, _ in series] for name in names}
    return {"Time": [0] * len(series), **fields, value_name: [value for _, value in series]}


def _rows(frame):
    return [dict(zip(frame, cells, strict=True)) for cells in zip(*frame.values(), strict=True)]


def _join(frames, options):
    key, rows = options["byField"], {}
    for frame in frames:
        assert len(set(frame.get(key, []))) == len(frame["Time"]), f"{key} does not tell the rows apart"
        for row in _rows(frame):
            rows.setdefault(row[key], {}).update(row)
    names = dict.fromkeys(name for row in rows.values() for name in row)
    return [{name: [row.get(name) for row in rows.values()] for name in names}]


def _pick(frames, names):
    return [{name: frame[name] for name in names if name in frame} for frame in frames]


_MODELS = {
    "joinByField": _join,
    "filterFieldsByName": lambda frames, options: _pick(frames, options["include"]["names"]),
    "organize": lambda frames, options: _pick(
        frames, sorted(options["indexByName"], key=options["indexByName"].get)
    ),
}
