"""Reading settings from a TOML file and flags, and reporting all their faults at once."""

import tomllib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.settings import Settings
from netbenefit_spark.study.names import suggestion

S = TypeVar("S", bound=Settings)

# A flag for one of these overrules the file's keys for the other way of saying it.
_ALTERNATIVES = (
    ({"input", "format"}, {"table"}),
    ({"labels", "labels_format"}, {"labels_table"}),
    ({"cost_ratio"}, {"decision_threshold"}),
    ({"to"}, {"as_of", "maturity", "window"}),
    ({"from"}, {"window"}),
)


def keys_of(kind: type[Settings]) -> list[str]:
    return [field.alias or name for name, field in kind.model_fields.items()]


def configure(kind: type[S], flags: Mapping[str, Any], file: str | None = None) -> S:
    values = _read(file) if file else {}
    for one, other in _ALTERNATIVES:
        for given, overruled in ((one, other), (other, one)):
            if given & set(flags) and not overruled & set(flags):
                values = {key: value for key, value in values.items() if key not in overruled}
    try:
        settings = kind.model_validate(values | dict(flags))
        faults = list(settings.faults())
    except ValidationError as error:
        # Each branch of a union reports by itself; one line for each setting is enough.
        first = {detail["loc"][0]: detail for detail in reversed(error.errors())}
        faults = [
            _explain(kind, detail, str(key) in flags, file)
            for key, detail in reversed(first.items())
        ]
    if len(faults) > 1:
        raise UsageError("\n  ".join([f"the settings have {len(faults)} faults:", *faults]))
    if faults:
        raise UsageError(faults[0])
    return settings


def _read(file: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(Location.of(file).read().decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the configuration {file}: {error}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text, as TOML must be: save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from error
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UsageError(f"{file} has the same key twice, once with - and once with _.")
    return values


def _explain(kind: type[Settings], detail: ErrorDetails, is_flag: bool, file: str | None) -> str:
    key = str(detail["loc"][0])
    if detail["type"] == "extra_forbidden":
        return f'{file}: this command has no setting "{key}". {suggestion(key, keys_of(kind))}'
    field = list(kind.model_fields.values())[keys_of(kind).index(key)]
    name = str(field.title) if key == kind.positional else "--" + key.replace("_", "-")
    if detail["type"] == "missing":
        return f"{name} is required: {field.description}."
    said = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if detail["type"] != "value_error":
        said = f"{said.replace('Input should', 'it should')}, not {detail['input']!r}"
    return f"{name if is_flag else f'{file}: {key}'}: {said}."
