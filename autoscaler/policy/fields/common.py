"""The field types of the models: each pairs a reader with the JSON Schema of what it accepts."""

import datetime
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from autoscaler.limits import MAX_SIZE
from autoscaler.policy.fields import values
from autoscaler.policy.fields.queries import MAX_QUERY_LENGTH, read_query
from autoscaler.policy.fields.selector import Selector, check_label_key
from autoscaler.policy.problems import FieldError, quote


class Section(BaseModel):
    """A mapping in a file: camelCase there, snake_case here."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        model_title_generator=lambda model: model.__name__.removesuffix("Spec"),
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, data: object) -> object:
        if isinstance(data, dict) and None in data.values():
            known = {field.alias for field in cls.model_fields.values()}
            return {key: value for key, value in data.items() if value is not None or key not in known}
        return data


def at_least(bound: float, unit: str = "") -> AfterValidator:
    def check(number: float) -> float:
        if number < bound:
            raise FieldError(f"must be at least {bound:g}{unit}, not {number:g}{unit}")
        return number

    return AfterValidator(check)


def at_most(entries: int) -> BeforeValidator:
    """Refuses a long list unread. With only `max_length`, pydantic reads on for as long as entries fail."""

    def check(value: object) -> object:
        if isinstance(value, list) and len(value) > entries:
            raise FieldError(f"has more than the limit of {entries} entries")
        return value

    return BeforeValidator(check)


def _above_zero(number: float) -> float:
    if number <= 0:
        raise FieldError("must be above 0")
    if not 1e-6 <= number <= MAX_SIZE:
        raise FieldError(f"{number:g} is out of range", f"use 0.000001 to {MAX_SIZE}")
    return number


def matching(pattern: str, what: str, hint: str = "") -> Callable[[object], str]:
    compiled = re.compile(pattern)

    def read(value: object) -> str:
        text = values.read_text(value)
        if not compiled.fullmatch(text):
            raise FieldError(f"{quote(text)} is not {what}", hint)
        return text

    return read


def _read_version(value: object) -> int:
    if str(value).strip() not in ("1", "1.0", "v1"):
        raise FieldError(f"unknown format version {quote(value)}", "this release reads version 1")
    return 1


def _read_selector(value: object) -> Selector:
    if isinstance(value, Selector):
        return value
    if not isinstance(value, str):
        raise FieldError(
            f"expected text, not {quote(value)}", "write it as for kubectl -l: app=render,tier=gpu"
        )
    return Selector.parse(value)


def schema(*types: str, **keywords: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types) if len(types) > 1 else types[0], **keywords})


_AS_TEXT = PlainSerializer(str, when_used="json")
_DECIMAL = r"[0-9]*\.?[0-9]+"
_DURATION_SCHEMA = schema(
    "string", "number", minimum=0, pattern=rf"^({_DECIMAL}|([0-9.]+ ?[A-Za-z]+ ?)+)$", examples=["90s", "5m"]
)

Text = Annotated[str, BeforeValidator(values.read_text)]
Flag = Annotated[bool, BeforeValidator(values.read_flag)]
Version = Annotated[int, BeforeValidator(_read_version), WithJsonSchema({"enum": [1, "1"]})]
Integer = Annotated[
    int, BeforeValidator(values.read_integer), schema("integer", "string", pattern="^-?[0-9]+$")
]
Count = Annotated[Integer, at_least(0), schema("integer", "string", minimum=0, pattern="^[0-9]+$")]
PositiveCount = Annotated[Integer, at_least(1), schema("integer", "string", minimum=1, pattern="^[0-9]+$")]
Positive = Annotated[
    float,
    BeforeValidator(values.read_number),
    AfterValidator(_above_zero),
    schema("number", "string", exclusiveMinimum=0, pattern=f"^{_DECIMAL}$"),
]
Duration = Annotated[float, BeforeValidator(values.parse_duration), _DURATION_SCHEMA]
PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
Fraction = Annotated[
    float,
    BeforeValidator(values.read_fraction),
    schema("number", "string", minimum=0, exclusiveMaximum=1, pattern=f"^{_DECIMAL} ?%?$"),
]
Percentile = Annotated[
    float,
    BeforeValidator(values.read_percentile),
    schema("number", "string", exclusiveMinimum=1, maximum=100, pattern=f"^p?{_DECIMAL} ?%?$"),
]
RateField = Annotated[
    values.Rate,
    PlainValidator(values.read_rate),
    _AS_TEXT,
    schema("integer", "string", minimum=1, pattern=f"^{_DECIMAL} ?%?$", examples=[10, "50%"]),
]
TimeOfDay = Annotated[datetime.time, BeforeValidator(values.read_time), schema("string", examples=["06:00"])]
Timezone = Annotated[
    datetime.tzinfo,
    PlainValidator(values.read_timezone),
    _AS_TEXT,
    schema("string", examples=["Europe/Berlin"]),
]
Cron = Annotated[str, BeforeValidator(values.read_cron)]
Query = Annotated[str, BeforeValidator(read_query), schema("string", maxLength=MAX_QUERY_LENGTH)]
SelectorField = Annotated[Selector, PlainValidator(_read_selector), _AS_TEXT, schema("string", minLength=1)]
LabelKey = Annotated[Text, AfterValidator(check_label_key)]
Name = Annotated[
    str,
    BeforeValidator(
        matching(
            r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}", "a name", "use up to 63 letters, digits, '-', '_' and '.'"
        )
    ),
]
