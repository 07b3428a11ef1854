"""The `netbenefit` command: any fault becomes one message and an exit status."""

import sys
import traceback
from collections.abc import Sequence

from netbenefit_spark.errors import NetBenefitError, is_interruption, without_secrets

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, since Databricks takes even sys.exit(0) for a failure."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        # Imported here, so that Ctrl-C during the imports gets its message too.
        from netbenefit_spark.commands import execute

        status = execute(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            traceback.print_exc()
        status = _report(error)
    if status:
        sys.exit(status)


def _report(error: BaseException) -> int:
    if is_interruption(error):
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    said = f"unexpected {type(error).__name__}. Run again with --debug to see where."
    if isinstance(error, NetBenefitError | OSError):
        said = without_secrets(str(error))
    print(f"error: {said}", file=sys.stderr)
    return getattr(error, "exit_status", 1)
