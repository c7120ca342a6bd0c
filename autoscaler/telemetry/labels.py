"""Labels as a scrape writes them. The library takes too long over a fleet's series."""

from functools import lru_cache

TARGET_LABELS = ("target_namespace", "target_kind", "target_name", "policy")


def label_text(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    escaped = [value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") for value in values]
    return ",".join([f'{name}="{value}"' for name, value in zip(names, escaped, strict=True)])


shared_label_text = lru_cache(maxsize=1024)(label_text)
