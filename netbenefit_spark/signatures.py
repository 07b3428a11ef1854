"""Giving a public function a keyword argument, with its documentation, for each setting."""

import inspect
import textwrap
from collections.abc import Callable, Collection, Mapping
from typing import Any, Optional, TypeVar

from netbenefit_spark.arguments import checked, described, in_python
from netbenefit_spark.pipeline.configuration import G, configure
from netbenefit_spark.study.settings import REQUIRED, settings_of

R = TypeVar("R")


def takes(
    group: type, only: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Replace a function's `**settings`, and the line `{settings}` in its docstring."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        lines = []
        for name, setting in settings_of(group).items():
            if name in (*without, *signature.parameters) or (only and name not in only):
                continue
            # With a configuration file, any setting may come from there.
            required = setting.default is REQUIRED and "config" not in signature.parameters
            default = inspect.Parameter.empty if required else setting.shown_default
            hint = setting.accepts if required else Optional[setting.accepts]  # noqa: UP045
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=hint))
            about = in_python(setting.help[0].upper() + setting.help[1:])
            shown = (
                "" if required else ", optional" if default is None else f", default {default!r}"
            )
            lines += [f"{name} : {described(hint)}{shown}", textwrap.indent(f"{about}.", "    ")]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = (inspect.getdoc(function) or "").replace("{settings}", "\n".join(lines))
        public = checked(function)
        # The docstring gives the types in words. In full they would fill a screen of help().
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        public.__signature__ = inspect.Signature(bare)  # type: ignore[attr-defined]
        return public

    return decorate


def from_arguments(group: type[G], arguments: Mapping[str, Any], file: str | None = None) -> G:
    declared = settings_of(group)
    return configure(group, {declared[name].key: value for name, value in arguments.items()}, file)
