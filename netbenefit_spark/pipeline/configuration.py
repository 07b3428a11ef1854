"""Reading settings from flags, arguments and a TOML file, and reporting all faults at once."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from typing import Any, TypeVar, get_args, get_origin

from netbenefit_spark.arguments import alternatives, mismatch
from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.study.inputs import ArrowStream
from netbenefit_spark.study.names import suggestion
from netbenefit_spark.study.settings import REQUIRED, Setting, SettingsGroup, settings_of

G = TypeVar("G", bound=SettingsGroup)

# A flag for one of these overrules the file's keys for the other way of saying it.
_ALTERNATIVES = (
    ({"input", "format"}, {"table"}),
    ({"labels", "labels_format"}, {"labels_table"}),
    ({"lookup"}, {"lookup_table"}),
    ({"cost_ratio"}, {"decision_threshold"}),
    ({"to"}, {"as_of", "maturity", "window"}),
    ({"from"}, {"window"}),
    ({"baseline"}, {"baseline_root"}),
)


def configure(
    group: type[G], flags: Mapping[str, Any], file: str | None = None, command: bool = False
) -> G:
    """Build a group from values by key. Flags win over the file, and None is no value."""
    flags = {key: value for key, value in flags.items() if value is not None}
    in_file = group.own_part(_read(file)) if file else {}
    for way, other_way in _ALTERNATIVES:
        for chosen, overruled in ((way, other_way), (other_way, way)):
            if chosen & set(flags) and not overruled & set(flags):
                in_file = {key: value for key, value in in_file.items() if key not in overruled}
    written, declared = in_file | flags, settings_of(group)
    keys = [setting.key for setting in declared.values()]
    faults = [
        f'{file}: this command has no setting "{key}". {suggestion(key, keys)}'
        for key in written
        if key not in keys
    ]
    values, given = {}, {}
    for name, setting in declared.items():
        value: object = setting.shown_default
        called = setting.metavar if name == getattr(group, "positional", None) else setting.flag
        if setting.key in written:
            try:
                value = _typed(written[setting.key], setting)
                values[name] = setting.parse(value) if setting.parse else value
            except UsageError as error:
                faults.append(
                    f"{called if setting.key in flags else f'{file}: {setting.key}'}: {error}"
                )
        elif _is_required(setting, written, command):
            faults.append(f"{called} is required: {setting.help}.")
        if value is None and setting.repeatable:
            value = {} if get_origin(alternatives(setting.accepts)[0]) is Mapping else []
        if (value is not None or setting.accepts is bool) and not setting.secret:
            given[setting.key] = value
    if not faults:
        built: G = _built(group, values | {"given": given, "written": tuple(written)}, faults)
    faults = list(dict.fromkeys(faults))
    if len(faults) > 1:
        raise UsageError("\n  ".join([f"the settings have {len(faults)} faults:", *faults]))
    if faults:
        raise UsageError(faults[0])
    return built


def _is_required(setting: Setting, written: Mapping[str, Any], command: bool) -> bool:
    if setting.required_unless:
        return setting.required_unless not in written
    return setting.default is REQUIRED or (
        command and setting.required_flag and not written.get("dry_run")
    )


def _built(group: Any, values: Mapping[str, Any], faults: list[str]) -> Any:
    built = group(
        **{
            field.name: _built(field.type, values, faults)
            if is_dataclass(field.type)
            else values[field.name]
            for field in fields(group)
            if field.name in values or is_dataclass(field.type)
        }
    )
    try:
        faults.extend(built.faults())
    except UsageError as error:
        faults.append(str(error))
    return built


def _typed(value: Any, setting: Setting) -> Any:
    """Convert a flag's text to the setting's type, and refuse a value of another type."""
    kind = alternatives(setting.accepts)[0]
    if isinstance(value, Iterator) and not isinstance(value, ArrowStream):
        value = list(value)  # it is read twice: to be parsed, and for the manifest
    if get_origin(kind) is Mapping:
        value = {name: _number(item, get_args(kind)[1]) for name, item in _pairs(value, kind)}
    if fault := mismatch(value := _number(value, kind), setting.accepts):
        raise UsageError(f"it must be {fault}.")
    return value


def _number(value: Any, kind: Any) -> Any:
    if kind not in (int, float) or not isinstance(value, str | float):
        return value
    with suppress(ValueError, ArithmeticError):
        if kind is float or (number := Decimal(value)) == int(number):
            return float(value) if kind is float else int(number)
    raise UsageError(f'it must be a {"whole " * (kind is int)}number, not "{value}".')


def _pairs(value: Any, kind: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Read a table in TOML, or NAME=VALUE as often as needed."""
    of_text = get_args(kind)[1] is str
    if isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(item, Mapping):  # TOML nests an unquoted spark.driver.memory
                yield from _pairs(item, kind, f"{prefix}{key}.")
            else:
                as_text = of_text and isinstance(item, int | float)
                yield prefix + key, str(item).lower() if as_text else item
        return
    earlier: dict[str, str] = {}
    for item in value if isinstance(value, list) else [value]:
        name, equals, text = (str.partition if of_text else str.rpartition)(str(item), "=")
        if not (name and equals):
            raise UsageError("write NAME=VALUE.")
        if earlier.setdefault(name.strip(), text.strip()) != text.strip():
            raise UsageError(f'"{name.strip()}" is given twice, with different values: give one.')
        yield name.strip(), text.strip()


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
