"""Runs one command in this process, as `mccmon` would."""

import json
from dataclasses import dataclass

from typer.testing import CliRunner

from mccmon.base.errors import Failure
from mccmon.cli import app


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def task(self):
        assert self.code == 0, self.err
        return json.loads(self.out)["tasks"][0]

    def window(self, model="default", window="all"):
        return next(each for each in self.task["models"] if each["name"] == model)["windows"][window]

    def cells(self, model="default", window="all"):
        detail = self.window(model, window)["detail"] or {"confusion": []}
        return {(cell["actual"], cell["predicted"]): cell["count"] for cell in detail["confusion"]}


def invoke(command, *arguments):
    result = CliRunner().invoke(app, [command, *map(str, arguments)], env={"COLUMNS": "200"})
    if isinstance(result.exception, Failure):
        return Ran(result.exception.exit_code, result.stdout, str(result.exception))
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return Ran(result.exit_code, result.stdout, result.stderr)
