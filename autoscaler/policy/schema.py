"""JSON Schemas, for editors. The parser has the last word: it also checks the rules between fields."""

import datetime
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from autoscaler.policy.fields.common import Section
from autoscaler.policy.spec.config import OperatorConfig
from autoscaler.policy.spec.policy import Policy


class _Generator(GenerateJsonSchema):
    """pydantic's schema generator, without the titles and empty defaults that clutter an editor."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).removesuffix("Spec")  # Others may refer to `$defs` by name.

    def encode_default(self, dft: Any) -> Any:
        return "UTC" if dft is datetime.UTC else super().encode_default(dft)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        if generated.get("default") in (None, []):
            generated.pop("default", None)
        return generated


def _schema(model: type[Section], title: str) -> dict[str, Any]:
    return {
        "$schema": _Generator.schema_dialect,
        **model.model_json_schema(schema_generator=_Generator),
        "title": title,
        "patternProperties": {r"^(x-|\$schema$)": {}},
    }


def policy_schema() -> dict[str, Any]:
    schema = _schema(Policy, "batch-autoscaler policy")
    goals = ("itemsPerWorker", "maxWait", "finishWithin", "finishBy")
    schema["$defs"]["Goal"]["oneOf"] = [{"required": [goal]} for goal in goals]
    schema["$defs"]["Target"]["oneOf"] = [{"required": ["name"]}, {"required": ["selector"]}]
    schema["$defs"]["Window"]["oneOf"] = [{"required": ["duration"]}, {"required": ["end"]}]
    schema["anyOf"] = [{"required": ["goal"]}, {"required": ["queues"]}]
    return schema


def config_schema() -> dict[str, Any]:
    schema = _schema(OperatorConfig, "batch-autoscaler operator config")
    grants = {
        "type": "object",
        "additionalProperties": {"anyOf": [{"$ref": "#/$defs/Grant"}, {"type": "null"}]},
    }
    budget = schema["$defs"]["BudgetConfig"]["properties"]
    budget["namespaces"] = {
        "description": budget["namespaces"]["description"],
        "anyOf": [grants, {"type": "array", "items": {"type": "string"}}],
    }
    return schema
