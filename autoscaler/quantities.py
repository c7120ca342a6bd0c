"""Numbers as Kubernetes writes them: 500m, 2k, 1Gi."""

_UNITS = {"n": 1e-9, "u": 1e-6, "m": 1e-3}
_UNITS |= {letter: 1000.0**power for power, letter in enumerate("kMGTPE", 1)}
_UNITS |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)}


def split_quantity(text: str) -> tuple[str, float]:
    """Its number, still as text, and what its unit multiplies that by."""
    unit = text[-2:] if text.endswith("i") else text[-1:]
    return (text.removesuffix(unit), _UNITS[unit]) if unit in _UNITS else (text, 1.0)
