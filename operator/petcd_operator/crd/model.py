"""The base of the custom resource's types, from which its schemas and reference are generated."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic.config import JsonDict

OBJECT_NAME = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"

DATE_TIME: JsonDict = {"format": "date-time"}

INT64: JsonDict = {"format": "int64"}

BY_TYPE: JsonDict = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}

Json = dict[str, Any]

# One of Kubernetes' own types. The API server checks it when the operator tries the spec out.
Passthrough = Annotated[
    Json, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        frozen=True,
        populate_by_name=True,
        use_attribute_docstrings=True,
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def cel(*rules: tuple[str, str]) -> JsonDict:
    """Schema keywords for (rule, message) pairs, which the API server enforces."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": why} for rule, why in rules]}


def quantity_field(name: str, *, default: str | None) -> Any:
    """A field for a number of bytes above zero, written as Kubernetes does: `8Gi`."""
    above_zero = ("quantity(self).isGreaterThan(quantity('0'))", f"{name} must be above zero")
    pattern = r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$"
    return Field(default=default, pattern=pattern, max_length=32, json_schema_extra=cel(above_zero))


def validated_by(*rules: tuple[str, str]) -> ConfigDict:
    """The `model_config` of a type whose `cel` rules are about several of its fields."""
    return ConfigDict(json_schema_extra=cel(*rules))
