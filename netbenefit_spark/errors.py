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
    """The base of all our errors. The message names the thing, the cause and the way out.

    Parameters
    ----------
    message : text
        Passwords and tokens in its URLs are removed.

    Examples
    --------
    >>> try:
    ...     nb.Counts.load("absent.parquet")
    ... except nb.NetBenefitError as error:
    ...     print(error.exit_status)
    1
    """

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class UsageError(NetBenefitError):
    """The settings are wrong, or do not fit the table. The `message` says which.

    Examples
    --------
    >>> nb.count(pd.DataFrame({"y": [1], "risk": [0.5]}), outcome="y", models="rsk")
    Traceback (most recent call last):
    netbenefit_spark.errors.UsageError: the DataFrame has no column "rsk". Did you mean "risk"?
    """

    exit_status = 2


class InputError(NetBenefitError):
    """The data, or the system that holds it, is at fault. The `message` says where.

    Examples
    --------
    >>> nb.count(pd.DataFrame({"y": [1], "risk": [35]}), outcome="y", models="risk")
    ... # doctest: +ELLIPSIS
    Traceback (most recent call last):
    netbenefit_spark.errors.InputError: column "risk" has 1 score outside 0 to 1 (35).
    If they are percentages, divide them by 100. ...
    """


class LimitError(InputError):
    """The study needs more strata or cells than the stated limits allow."""


class Caution(UserWarning):
    """A warning that the result stands, but that its reader must know something.

    Examples
    --------
    >>> import warnings
    >>> counts = nb.count(pd.DataFrame({"y": [1, 0, None], "p": 0.5}), outcome="y", models="p")
    >>> with warnings.catch_warnings(record=True, action="always", category=nb.Caution) as caught:
    ...     curves = nb.curves(counts)
    >>> print(caught[0].message)
    1 of 3 rows (33.3%) was left out: 1 with no outcome yet.
    """


class NeedsSpark(UsageError):
    """The local engine cannot do this. The message is a clause that says why."""


class NoJava(InputError):
    """Spark cannot start on this machine."""
