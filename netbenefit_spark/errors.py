"""Faults that the user can mend. Their messages are shown without a traceback."""

import re

_SECRETS = {
    r"(?i)\b(jdbc:\w+:).+": r"\1...",
    r"(://)[^\s/:@]*:(?![0-9]+/)\S*@": r"\1...@",
    r"(://[^\s?]*\?)[^\s'\"]*": r"\1...",
}


def without_secrets(text: str) -> str:
    """URLs lose the parts that can hold a password or a token."""
    for secret, rest in _SECRETS.items():
        text = re.sub(secret, rest, text)
    return text


def is_interruption(error: BaseException | None) -> bool:
    """Whether Ctrl-C lies behind an error. Libraries often raise one of their own over it."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class NetBenefitError(ValueError):
    """The message names the thing, the cause and the way out."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class UsageError(NetBenefitError):
    """The settings are wrong, or do not fit the table."""

    exit_status = 2


class InputError(NetBenefitError):
    """The data, or the system that holds it, is at fault."""


class LimitError(InputError):
    """The study needs more strata or cells than the stated limits allow."""


class Caution(UserWarning):
    """The result stands, but its reader must know this."""
