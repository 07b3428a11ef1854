"""Declaring a setting once, as a field of a dataclass.

The flag, the TOML key, the Python argument, their help, the check that two Counts may be added, and
the store's key all follow from that field. A field whose type is a dataclass is a group of more.
"""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from typing import Any

REQUIRED = MISSING


@dataclass(frozen=True)
class Setting:
    metavar: str
    help: str
    default: Any
    key: str = ""  # in TOML and, with dashes, as a flag. By default the field's name.
    accepts: Any = None  # the types that users may write. By default the field's own.
    parse: Callable[[Any], Any] | None = None  # from those to the field's value
    repeatable: bool = False
    required_flag: bool = False  # optional in Python, which can return what a command must write
    required_unless: str = ""  # the key of a setting that takes its place
    secret: bool = False  # kept out of the manifest
    # For a Study: the part of the value that two Counts must share to be added.
    compared: Callable[[Any], object] = lambda value: value

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def shown_default(self) -> str | float | None:
        return self.default if isinstance(self.default, str | int | float) else None


def setting(metavar: str, help: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={Setting: Setting(metavar, help, default, **more)})


class SettingsGroup:
    """A dataclass of settings."""

    @classmethod
    def own_part(cls, file: dict[str, Any]) -> dict[str, Any]:
        """Return the keys of a configuration file that are not another command's."""
        return file

    def faults(self) -> Iterator[str]:
        """Yield the conflicts between settings that are each valid by themselves."""
        yield from ()


def settings_of(group: type) -> dict[str, Setting]:
    """Return every setting of a group and of the groups inside it, by its name in Python."""
    found: dict[str, Setting] = {}
    for member in fields(group):
        if declared := member.metadata.get(Setting):
            found[member.name] = replace(
                declared, key=declared.key or member.name, accepts=declared.accepts or member.type
            )
        elif isinstance(member.type, type) and is_dataclass(member.type):
            found = found | settings_of(member.type) | found
    return found
