"""From the command line's words to the command that they ask for."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from netbenefit_spark.errors import UsageError, without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline import settings as kinds
from netbenefit_spark.pipeline.configuration import configure
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.study.names import suggestion
from netbenefit_spark.study.settings import Setting, settings_of
from netbenefit_spark.version import VERSION

_COMMANDS: dict[str, tuple[type[kinds.Command], str]] = {
    "demo": (kinds.DemoSettings, "make a table of twelve hospitals, and run the job on it"),
    "run": (kinds.RunSettings, "count a table, analyse it, and publish the results"),
    "analyze": (kinds.AnalyzeSettings, "add saved counts and analyse them, with no Spark"),
    "pool": (kinds.PoolSettings, "pool a table of TP, FP, FN and TN, or draw one site's curve"),
    "check": (kinds.CheckSettings, "exit with 3 if a model needs attention, or 4 if the data do"),
    "prune": (kinds.PruneSettings, "remove old entries from a store"),
}
_RUN_EXAMPLE = """\
Count a table of predictions, analyse it, and publish the results. For example:

  netbenefit run predictions.parquet --outcome sepsis --model risk \\
      --by hospital --cost-ratio 9 --out out/sepsis

That judges the column "risk" against the column "sepsis" at each hospital, where one missed
case is worth 9 needless interventions. Then open out/sepsis/report.html."""
_COMMON = (
    "--outcome",
    "--model",
    "--marker",
    "--by",
    "--cost-ratio",
    "--in-use",
    "--patient",
    "--out",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nSee {self.prog} --help.")


class _Once(argparse.Action):
    """By itself, argparse takes the last of several values in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        flag = self.option_strings[0]
        value = option_string == flag if self.nargs == 0 else values
        if getattr(namespace, self.dest) not in (None, value):
            # The values are not shown, since one may hold a secret.
            twice = f"{flag} is given twice, with different values. It takes one"
            hint = ', so join the conditions: "(A) AND (B)"' * (flag == "--where")
            hint += ", with commas between its parts" * ("," in str(self.metavar))
            both = f"{' and '.join(self.option_strings)} say opposite things: give one"
            parser.error(f"{both if self.nargs == 0 else twice + hint}.")
        setattr(namespace, self.dest, value)


def execute(arguments: list[str]) -> int:
    """Gives the exit status."""
    return _execute(*_parse(arguments))


def _parse(arguments: list[str]) -> tuple[kinds.Command, bool]:
    parser = _Parser(
        prog="netbenefit", description="Decision curve analysis by hospital and subgroup, on Spark."
    )
    parser.add_argument("--version", action="version", version=VERSION)
    listed = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {
        name: listed.add_parser(
            name,
            help=about,
            description=_RUN_EXAMPLE if name == "run" else about,
            usage="%(prog)s INPUT [settings]" if name == "run" else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
            allow_abbrev=False,
        )
        for name, (_, about) in _COMMANDS.items()
    }
    if not arguments or arguments[0] not in parsers:
        parser.parse_args(arguments)  # shows the help or the version, or says what is wrong
    command, kind = parsers[arguments[0]], _COMMANDS[arguments[0]][0]
    known = _add_flags(command, kind)
    given, unknown = command.parse_known_intermixed_args(arguments[1:])
    if unknown:
        hint = f" {suggestion(unknown[0], known)}" if unknown[0].startswith("-") else ""
        command.error(f'cannot place "{unknown[0]}".{hint}')
    flags = {key: value for key, value in vars(given).items() if value not in (None, [])}
    debug, file = flags.pop("debug", False), flags.pop("config", None)
    return configure(kind, flags, file, command=True), debug


def _add_flags(parser: argparse.ArgumentParser, kind: type[kinds.Command]) -> list[str]:
    settings, is_run = settings_of(kind), kind is kinds.RunSettings
    common = parser.add_argument_group("the settings that most runs need" if is_run else "settings")
    others = parser.add_argument_group("all other settings") if is_run else common
    for name, setting in settings.items():
        positional = name == kind.positional
        _add_flag(common if positional or setting.flag in _COMMON else others, setting, positional)
    others.add_argument(
        "--config",
        action=_Once,
        metavar="FILE",
        help="a TOML file of settings; a flag wins over it",
    )
    others.add_argument("--debug", action="store_true", help="show tracebacks, and Spark's own log")
    others.add_argument("-h", "--help", action="help", help="show this help")
    return ["--config", "--debug", *(setting.flag for setting in settings.values())]


def _add_flag(parser: argparse._ArgumentGroup, setting: Setting, positional: bool) -> None:
    many, key, metavar = setting.repeatable, setting.key, setting.metavar
    about = setting.help.replace("%", "%%") + "; repeatable" * (many and not positional)
    if setting.shown_default:
        about += f" (default: {setting.shown_default})"
    if positional:
        parser.add_argument(key, nargs="*" if many else "?", metavar=metavar, help=about)
    elif setting.accepts is bool:
        flags = setting.flag, f"--no-{setting.flag[2:]}"
        parser.add_argument(*flags, dest=key, action=_Once, nargs=0, help=about)
    else:
        parser.add_argument(
            setting.flag, dest=key, action="append" if many else _Once, metavar=metavar, help=about
        )


def _execute(settings: kinds.Command, debug: bool) -> int:
    # Imported late, so that only the commands that need Spark or plots pay for them.
    steps, status = Steps(plain=debug), 0
    if isinstance(settings, kinds.DemoSettings):
        settings = _demo(settings, steps)
    if isinstance(settings, kinds.RunSettings):
        from netbenefit_spark.pipeline.run import dry_run, run

        if settings.dry_run:
            said = str(dry_run(settings, steps, debug))
        else:
            said = _summed_up(run(settings, steps, debug), settings)
    elif isinstance(settings, kinds.AnalyzeSettings):
        from netbenefit_spark.pipeline.analyze import analyze, site_and_path

        said = _summed_up(analyze(map(site_and_path, settings.counts), settings, steps), settings)
    elif isinstance(settings, kinds.PoolSettings):
        from netbenefit_spark.pipeline.pool import pool

        said = pool(settings, steps)
    elif isinstance(settings, kinds.CheckSettings):
        from netbenefit_spark.pipeline.checking.check import check

        said, status = check(settings)
    else:
        from netbenefit_spark.plan.store_folders import prune

        assert isinstance(settings, kinds.PruneSettings)
        said = (
            "Entries removed: "
            f"{prune(Location.of(settings.store), settings.before, settings.unused_for):,}."
        )
    # Under a scheduler the locale may be ASCII, and a name must not fail a finished run.
    encoding = sys.stdout.encoding or "utf-8"
    print(said.encode(encoding, "backslashreplace").decode(encoding))
    return status


def _summed_up(result: object, settings: kinds.AnalysisSettings) -> str:
    return (
        f"{result}\nResults are in {without_secrets(settings.out or '')}. Start with report.html."
    )


def _demo(settings: kinds.DemoSettings, steps: Steps) -> kinds.RunSettings:
    from netbenefit_spark.engines.java import java_fault
    from netbenefit_spark.pipeline import demo, hourly_demo

    out, engine = Location.of(settings.out), settings.engine
    if not out.is_local:
        raise UsageError("the demo's --out is a local folder.")
    if engine is None and (fault := java_fault()):
        print(f"The demo runs locally, without Spark. {fault}", flush=True)
        engine = "local"
    with steps.step("demo", "Making the demo's table"):
        if settings.hourly:
            hourly_demo.write_tables(folder := Path(out.path, "hourly"))
            job = hourly_demo.settings(folder)
        else:
            demo.write_table(folder := Path(out.path, "predictions"))
            job = demo.SETTINGS | {"input": folder}
    return configure(kinds.RunSettings, job | {"out": settings.out, "engine": engine or "spark"})
