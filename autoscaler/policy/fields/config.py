"""Field types of the operator's config. A reader that may be given a secret never repeats its input."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, ValidationInfo

from autoscaler.policy.fields.common import Text, at_least, matching, schema
from autoscaler.policy.fields.values import read_number, read_text
from autoscaler.policy.problems import FieldError, quote

_Pairs = tuple[tuple[str, str], ...]
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_OWN_HEADERS = {"content-length", "content-type", "transfer-encoding", "accept-encoding"}
_OWN_PARAMS = {"query", "time", "start", "end", "step"}
_OWN_TOKEN_PARAMS = {"grant_type", "client_id", "client_secret", "scope"}
_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([kmg])(i?))?b?", re.IGNORECASE)


def _read_url(value: object) -> str:
    url = read_text(value)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url or "#" in url:
        raise FieldError("is not an http:// or https:// URL", "write it as http://prometheus.monitoring:9090")
    return url


def _read_secret(value: object) -> str:
    read_text(value)
    return str(value).rstrip("\r\n")


def _read_file(value: object, info: ValidationInfo) -> Path:
    path = value if isinstance(value, Path) else Path(read_text(value))
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path


def _pairs(value: object) -> _Pairs:
    if not isinstance(value, dict):
        raise FieldError("expected a mapping of names to values")
    pairs = [
        (name, item)
        for name, items in value.items()
        for item in (items if isinstance(items, list) else [items])
    ]
    if not all(isinstance(item, str) for _, item in pairs):
        raise FieldError("holds a value that is not text", "write each as name: value, and quote the value")
    return tuple((name, item.strip()) for name, item in pairs)


def _read_headers(value: object) -> _Pairs:
    headers = _pairs(value)
    for name, text in headers:
        if not _HEADER_NAME.fullmatch(name):
            raise FieldError("holds a name that is not an HTTP header's")
        if name.lower() in _OWN_HEADERS:
            raise FieldError("is set by the controller", "remove it", field=name)
        if not (text.isascii() and text.isprintable()):
            raise FieldError("must be one line of ASCII", field=name)
    return headers


def _read_params(own: set[str], value: object) -> _Pairs:
    params = _pairs(value)
    for name, _ in params:
        if name in own:
            raise FieldError("is set by the controller", "remove it", field=name)
    return params


def _read_size(value: object) -> int:
    size = _SIZE.fullmatch(str(value).strip())
    if size is None:
        raise FieldError(f"{quote(value)} is not a size", "write it as 16Mi, or in bytes")
    power = " kmg".index((size[2] or " ").lower())
    return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


def _read_list(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def read_grants(value: object) -> object:
    """A plain list of namespaces, or one without settings, gets the default grant."""
    value = _read_list(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = dict.fromkeys(value)
    if isinstance(value, dict):
        return {pattern: {} if grant is None else grant for pattern, grant in value.items()}
    return value


_read_namespace = matching(r"[-a-z0-9*]{1,63}", "a namespace", "use its name, or a pattern such as team-*")
_PAIRS_SCHEMA = schema("object", additionalProperties={"type": ["string", "number", "boolean", "array"]})

Url = Annotated[str, BeforeValidator(_read_url)]
Secret = Annotated[str, BeforeValidator(_read_secret)]
File = Annotated[Path, BeforeValidator(_read_file), schema("string")]
Headers = Annotated[_Pairs, BeforeValidator(_read_headers), _PAIRS_SCHEMA]
Params = Annotated[_Pairs, BeforeValidator(partial(_read_params, _OWN_PARAMS)), _PAIRS_SCHEMA]
TokenParams = Annotated[_Pairs, BeforeValidator(partial(_read_params, _OWN_TOKEN_PARAMS)), _PAIRS_SCHEMA]
Scopes = Annotated[tuple[Text, ...], BeforeValidator(_read_list)]
Size = Annotated[int, BeforeValidator(_read_size), at_least(1024), schema("integer", "string")]
Amount = Annotated[float, BeforeValidator(read_number), at_least(0), schema("number", "string", minimum=0)]
NamespacePattern = Annotated[str, BeforeValidator(_read_namespace)]
Namespaces = Annotated[tuple[NamespacePattern, ...], BeforeValidator(_read_list)]
