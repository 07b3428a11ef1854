"""Faults that the user can mend. Their messages are shown without a traceback."""


class NetBenefitError(ValueError):
    """The message names the thing, the cause and the way out."""

    exit_status = 1


class UsageError(NetBenefitError):
    """The settings are wrong, or do not fit the table."""

    exit_status = 2


class InputError(NetBenefitError):
    """The data, or the system that holds it, is at fault."""


class LimitError(InputError):
    """The study needs more strata or cells than the stated limits allow."""


class Caution(UserWarning):
    """The result stands, but its reader must know this."""
