"""Reading one CSV file strictly, with every cell as the text that was written."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.study.names import quoted, spellings
from netbenefit_spark.study.reading import Reading

_HEAD_BYTES = 1 << 20
_TITLE_LINES = 50
_GROUPED = r"^-?[1-9][0-9]{0,2}(\%s[0-9]{3})+(\%s[0-9]+)?$"


class CsvFile:
    def __init__(self, location: Location, reading: Reading) -> None:
        self._location, self._reading = location, reading
        self._malformed: str | None = None
        with self._explained(), self._open() as stream:
            head = pa.transcoding_input_stream(stream, reading.encoding, "utf-8").read(_HEAD_BYTES)
            whole_lines = head if len(head) < _HEAD_BYTES else head[: head.rfind(b"\n")]
            lines = [line.decode("utf-8-sig") for line in whole_lines.splitlines()[:_TITLE_LINES]]
        if not any(line.strip() for line in lines):
            raise InputError(f"{location} is empty.")
        if "\0" in lines[0]:
            raise InputError(self._not_text())
        # A title may stand above the header. The header names the most of the wanted columns.
        candidates = [_fields(line) for line in lines]
        self._skip = max(range(len(lines)), key=lambda i: self._merit(candidates[i][1]))
        self._delimiter, fields = candidates[self._skip]
        if not self._merit(fields)[0]:  # the line may be a patient's, so it is not shown
            raise UsageError(
                f"{location} has no header that names any of {quoted(reading.columns)}."
            )
        self._padded = len(fields) > 1 and all(field.startswith(" ") for field in fields[1:])
        self.names = [field.strip() for field in fields]

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of the header. Numbers come with a decimal point."""
        numbers = {c for name in self._reading.numbers for c in spellings(name, columns)}
        mark = self._reading.decimal
        for batch in self._batches():
            cells = {name: batch.column(self.names.index(name)) for name in columns}
            if self._padded:
                cells = {name: pc.utf8_trim_whitespace(text) for name, text in cells.items()}
            mark = mark or _decimal_mark([cells[name] for name in numbers])
            yield pa.table(cells | {name: with_point(cells[name], mark) for name in numbers})

    def _batches(self) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(len(self.names))]
        with self._explained(), self._open() as stream:
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # or a malformed row's number is unknown
                    block_size=1 << 22,
                    skip_rows=self._skip,
                    column_names=names,
                    encoding=self._reading.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=self._on_malformed,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for number, batch in enumerate(filter(len, reader)):
                self._check_quotes(batch)
                yield _without_blank_rows(batch if number else batch.slice(1))

    def _check_quotes(self, batch: pa.RecordBatch) -> None:
        """A stray quote turns the rows up to the next one into a single, well-formed cell."""
        last = batch.num_columns - 1
        for position, cells in enumerate(batch.columns):
            for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
                first, *rest = (
                    line.count(self._delimiter) for line in cell.rstrip("\r\n").split("\n")
                )
                if (
                    rest
                    and first == last - position
                    and set(rest[:-1]) <= {last}
                    and rest[-1] in (position, last)
                ):
                    raise InputError(
                        f"{self._location} has a quote that is never closed, in column "
                        f'"{self.names[position]}": '
                        "it swallows the rows after it."
                    )

    def _open(self) -> pa.NativeFile:
        return self._location.system.open_input_stream(self._location.path)  # unzips by extension

    def _merit(self, fields: list[str]) -> tuple[int, int]:
        named = sum(bool(spellings(name, fields)) for name in self._reading.columns)
        return named, sum(bool(field.strip()) for field in fields)

    def _on_malformed(self, row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(self._delimiter, "").strip(" \t\r\n\x1a"):
            return "skip"
        # The row's own text stays out of the message: it may name a patient.
        self._malformed = (
            f"row {row.number:,} of {self._location} has {row.actual_columns} fields, and "
            "the header "
            f'has {row.expected_columns}.\nLook for a "{self._delimiter}" or a quote inside '
            "a value, "
            "a note below the table, or a file cut short."
        )
        return "error"

    def _not_text(self) -> str:
        return (
            f"{self._location} is not {self._reading.encoding} text.\n"
            "Save it as CSV in UTF-8, or name its encoding, as --encoding cp1252 or "
            "--encoding utf-16."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, OSError, pa.ArrowException) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(self._not_text()) from None
            cause = "it has a quote that is never closed" if "straddl" in str(error) else error
            raise InputError(self._malformed or f"cannot read {self._location}: {cause}") from None


def _fields(line: str) -> tuple[str, list[str]]:
    try:
        delimiter = csv.Sniffer().sniff(re.sub(r'"[^"]*"|\'', "x", line), ",;\t|").delimiter
        return delimiter, next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return ",", [line.strip('"')]


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    filled = pa.repeat(False, len(batch))
    for text in batch.columns:
        filled = pc.or_(filled, pc.not_equal(pc.utf8_trim_whitespace(text), ""))
        if not filled.false_count:
            return batch
    return batch.filter(filled)


def _decimal_mark(columns: list[pa.Array]) -> str | None:
    """The mark that some number shows beyond doubt. 1,234 could be either; 0,25 cannot."""
    for mark in ".,":
        for text in columns:
            decimal = pc.match_substring_regex(
                text, rf"^ *-?[0-9]*\{mark}[0-9]+([eE][+-]?[0-9]+)? *$"
            )
            grouped = pc.match_substring_regex(text, _GROUPED % (mark, "#"))
            if pc.any(pc.and_not(decimal, grouped)).as_py():
                return mark
    return None


def with_point(text: pa.Array, mark: str | None) -> pa.Array:
    """Drop thousands separators, and write the decimal mark as a point."""
    if mark is None:
        return text
    thousands = "," if mark == "." else "."
    if pc.any(pc.match_substring(text, thousands)).as_py():
        grouped = pc.match_substring_regex(text, _GROUPED % (thousands, mark))
        text = pc.if_else(grouped, pc.replace_substring(text, thousands, ""), text)
    return pc.replace_substring(text, ",", ".") if mark == "," else text
