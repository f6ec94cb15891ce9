"""Reads a file of Results for `backtest` and `report`, and names the lines that are not one."""

from collections.abc import Iterator
from itertools import chain, islice

import typer

from monitor.cli.common import console
from monitor.errors import RecordError, UsageError
from monitor.intake.files.rows import read_messages
from monitor.messages import Result

_PROBLEMS_SHOWN = 20


class ResultFile:
    def __init__(self, file: str) -> None:
        self._file = file
        self.problems = 0

    def __iter__(self) -> Iterator[Result]:
        messages = read_messages(self._file, Result)
        # Parsing a few at a time, then using them, keeps each in the processor's cache.
        for line, result in chain.from_iterable(iter(lambda: list(islice(messages, 32)), [])):
            if not isinstance(result, RecordError):
                yield result
                continue
            self.problems += 1
            if self.problems <= _PROBLEMS_SHOWN:
                console().print(f"{self._file}:{line}: {result}")

    def holds_none(self) -> UsageError:
        fix = "Make them with: monitor score FILE -o RESULTS"
        return UsageError(f"{self._file} holds no Results. {fix}")

    def exit_if_unreadable(self) -> None:
        if self.problems:
            console().print(f"Lines that could not be read: {self.problems:,}.")
            raise typer.Exit(1)
