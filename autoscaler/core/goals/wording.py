"""Quantities as a person reads them in a message."""


def span(seconds: float) -> str:
    """Such as 0.25s, 42s, 5m30s, 2h05m or 12d."""
    if seconds < 10:
        return f"{max(seconds, 0):.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{rest}s"
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
    hours, minutes = divmod(minutes, 60)
    if hours >= 240:
        return f"{round(hours / 24)}d"
    return f"{hours}h{minutes:02}m" if minutes else f"{hours}h"


def pace(per_second: float) -> str:
    amount, unit = (per_second, "s") if per_second >= 1 else (per_second * 60, "min")
    return f"{amount:.0f}/{unit}" if amount >= 10 else f"{amount:.1f}/{unit}"
