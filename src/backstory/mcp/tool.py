"""Define an MCP tool from a function of the root and typed arguments. Its docstring is the description."""

from collections.abc import Callable
from inspect import cleandoc
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.git import find_project_root
from backstory.core.model_text import escape_json

# Marks a parameter that is accepted but omitted from the schema, which costs tokens in every session.
UNLISTED = msgspec.Meta(extra_json_schema={"unlisted": True})


class Tool(NamedTuple):
    name: str
    description: str
    arguments: type[msgspec.Struct]
    run: Callable[[Path, Any], str]
    read_only: bool
    meta: dict[str, object] | None
    find_root: Callable[[Path], Path] = find_project_root

    def build_schema(self) -> dict[str, Any]:
        """Build a flat JSON schema without references, unions or defaults: some hosts reject those."""
        schema = msgspec.json.schema(self.arguments)
        return _flatten_schema(schema, schema["$defs"])

    def call(self, root: Path, arguments: dict[str, Any]) -> str:
        """Run the tool. Unknown arguments are ignored, as are optional ones that are null or empty."""
        required = {field.encode_name for field in msgspec.structs.fields(self.arguments) if field.required}
        arguments = {name: value for name, value in arguments.items() if value != "" or name in required}
        try:
            parsed = msgspec.convert(_remove_nulls(arguments), self.arguments, strict=False)
        except msgspec.ValidationError as error:
            raise BackstoryError(f"{error}.", f"See the schema of {self.name}.") from None
        return self.run(root, parsed)


def define_tool[A: msgspec.Struct](
    *, read_only: bool, meta: dict[str, object] | None = None
) -> Callable[[Callable[[Path, A], str]], Tool]:
    """The function takes `(root, args)` and returns the text of the result."""

    def declare(run: Callable[[Path, A], str]) -> Tool:
        description = " ".join(cleandoc(run.__doc__ or "").split())
        return Tool(run.__name__, description, get_type_hints(run)["args"], run, read_only, meta)

    return declare


def describe_parameter(description: str) -> msgspec.Meta:
    """A parameter's description: `Annotated[str, describe_parameter("...")]`."""
    return msgspec.Meta(description=description)


def list_values(*values: str) -> msgspec.Meta:
    """A parameter's enum in the schema. Unlike `Literal`, it leaves validation and aliases to the tool."""
    return msgspec.Meta(extra_json_schema={"enum": list(values)})


def encode_json(result: object) -> str:
    return escape_json(msgspec.json.encode(result).decode())


def _flatten_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    description = {key: schema[key] for key in ("description",) if key in schema}
    if "anyOf" in schema:  # an optional value
        option = next(option for option in schema["anyOf"] if option.get("type") != "null")
        return _flatten_schema(option, definitions) | description
    if "$ref" in schema:
        target = dict(definitions[schema["$ref"].rpartition("/")[2]])
        target.pop("description", None)
        return _flatten_schema(target, definitions) | description
    flattened = {"type": schema.get("type", "string")} | description
    if "enum" in schema:  # an empty string only stands for an omitted argument
        flattened["enum"] = [value for value in schema["enum"] if value != ""]
    if schema.get("required"):
        flattened["required"] = schema["required"]
    if "items" in schema:
        flattened["items"] = _flatten_schema(schema["items"], definitions)
    if "properties" in schema:
        listed_properties = {
            name: value for name, value in schema["properties"].items() if not value.get("unlisted")
        }
        flattened["properties"] = {
            name: _flatten_schema(value, definitions) for name, value in listed_properties.items()
        }
    return flattened


def _remove_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _remove_nulls(item) for key, item in value.items() if item is not None}
    return [_remove_nulls(item) for item in value] if isinstance(value, list) else value
