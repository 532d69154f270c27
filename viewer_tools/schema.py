"""Prints the JSON Schema of the viewer's documents, in the form that json2ts reads."""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from niceeval.view.documents import Documents


class PageSchema(GenerateJsonSchema):
    def field_is_required(self, field, total):
        """A model's field is always sent, default or not, unless it is `rare`."""
        if field["type"] == "typed-dict-field":
            return super().field_is_required(field, total)
        return field.get("serialization_exclude_if") is None

    def field_title_should_be_set(self, schema):
        """json2ts would make a type of every title."""
        return False

    def model_field_schema(self, schema):
        """A `rare` field that may be None is left out then, so it is never null."""
        omitted, inner = schema.get("serialization_exclude_if"), schema["schema"].get("schema", {})
        if omitted and omitted(None) and inner.get("type") == "nullable":
            return self.generate_inner(inner["schema"])
        return super().model_field_schema(schema)

    def default_schema(self, schema):
        """json2ts would copy a type for each reference that has a default beside it."""
        return self.generate_inner(schema["schema"])


schema = TypeAdapter(Documents).json_schema(mode="serialization", schema_generator=PageSchema)
for definition in (schema, *schema["$defs"].values()):
    definition.pop("description", None)  # Rewording a docstring should not make the types stale.
# json2ts knows tuples by the keyword of draft 7.
print(json.dumps(schema).replace('"prefixItems":', '"items":'))
