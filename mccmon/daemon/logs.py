"""Log lines as text or JSON. Whatever data they hold, each stays one line."""

import json
import logging

from mccmon.base.text import printable
from mccmon.base.time import SECOND, iso
from mccmon.settings.root import LogSettings


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        task = f"{record.task}: " if hasattr(record, "task") else ""
        message = printable(record.getMessage())
        trace = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return f"{iso(int(record.created * SECOND))} {record.levelname:<7} {task}{message}{trace}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": iso(int(record.created * SECOND)),
            "level": record.levelname.lower(),
            "task": getattr(record, "task", None),
            "message": record.getMessage(),
            "trace": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({key: value for key, value in line.items() if value})


def task_log(task: str) -> logging.LoggerAdapter[logging.Logger]:
    return logging.LoggerAdapter(logging.getLogger("mccmon"), {"task": task})


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.format == "json" else _Text())
    # Libraries stay at warnings: below that they log requests, and with them credentials.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mccmon").setLevel(settings.level.upper())
