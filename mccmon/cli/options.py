"""The options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mccmon.base.errors import BadInput
from mccmon.base.text import listing

if TYPE_CHECKING:
    from mccmon.settings.root import Settings

Config = Annotated[
    Path | None,
    Option("--config", "-c", metavar="FILE", envvar="MCCMON_CONFIG", help="A YAML settings file."),
]
Listen = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The HTTP address.", show_default="127.0.0.1:10622")
]
BootstrapServers = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="Kafka brokers, separated by commas.", show_default="localhost:9092"),
]
Topics = Annotated[
    list[str] | None,
    Option("--topic", metavar="NAME", help="A topic of predictions, outcomes or both. Repeatable."),
]
Files = Annotated[list[str] | None, Option("--file", metavar="GLOB", help="Files to follow. Repeatable.")]
AlertBelow = Annotated[
    float | None, Option(metavar="MCC", help="Add an alert, `low`, for an MCC below this.")
]
Slices = Annotated[
    list[str] | None,
    Option(
        "--slice",
        metavar="FIELD",
        help="A field to break results down by, or amount=10,100 for bands. Repeatable.",
    ),
]
Windows = Annotated[
    list[str] | None,
    Option(
        "--window",
        metavar="NAME",
        help="Such as 24h or last_500. Repeatable.",
        show_default="1h, 24h, 7d, last_1000",
    ),
]
StateDir = Annotated[
    Path | None, Option(metavar="DIR", help="The folder for checkpoints.", show_default="mccmon-state")
]


def chosen_task(name: str | None, settings: "Settings") -> str:
    """--task may be left out where there is only one."""
    if name in settings.tasks or (not name and len(settings.tasks) == 1):
        return name or next(iter(settings.tasks))
    raise BadInput(f"--task: choose one of {listing([*settings.tasks], 20)}.")


def field(name: str, holds: str) -> Any:
    return Option(f"--{name.replace('_', '-')}", metavar="FIELD", help=f"The field that holds {holds}.")


def _reading(
    predictions: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file of predictions only.")
    ] = None,
    outcomes: Annotated[list[str] | None, Option(metavar="FILE", help="A file of outcomes only.")] = None,
    config: Config = None,
    task: Annotated[str | None, Option(metavar="NAME", help="Which task of the settings file.")] = None,
    slices: Slices = None,
    ids: Annotated[list[str] | None, field("id", "the id, or if repeated a part of it")] = None,
    prediction: Annotated[str | None, field("prediction", "the predicted class")] = None,
    label: Annotated[str | None, field("label", "the actual class")] = None,
    score: Annotated[str | None, field("score", "the model's probability")] = None,
    probabilities: Annotated[
        list[str] | None, field("probabilities", "a list of probabilities, or CLASS=FIELD for each class")
    ] = None,
    weight: Annotated[str | None, field("weight", "how many decisions a row stands for")] = None,
    timestamp: Annotated[str | None, field("timestamp", "the event's time")] = None,
    label_timestamp: Annotated[str | None, field("label_timestamp", "the outcome's time")] = None,
    score_threshold: Annotated[
        float | None, Option(metavar="SCORE", help="A score from this up is the class 1.")
    ] = None,
    vector_classes: Annotated[
        str | None,
        Option(metavar="A,B", help="The classes at a vector's positions, or of a low and a high score."),
    ] = None,
    lists: Annotated[str | None, Option(metavar="KIND", help="Whether lists are batches or vectors.")] = None,
    decimal_mark: Annotated[str | None, Option(metavar="MARK", help="Of weights and bands: . or ,")] = None,
    time_format: Annotated[str | None, Option(metavar="LAYOUT", help="Such as '%d/%m/%Y %H:%M'.")] = None,
    time_zone: Annotated[
        str | None, Option(metavar="ZONE", help="Of times that name none.", show_default="UTC")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="A well-known producer's mapping.")] = None,
    model: Annotated[
        str | None, Option("--model-field", metavar="FIELD", help="The field that holds the model's name.")
    ] = None,
) -> None:
    """Only its parameters are used: the options that say how files are read."""


READING = frozenset(inspect.signature(_reading).parameters)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those options too, unless it has its own of that name. They are in `context.params`."""
    own = inspect.signature(command).parameters
    parameters = own | {
        name: each for name, each in inspect.signature(_reading).parameters.items() if name not in own
    }

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(**{name: given[name] for name in own})

    with_options.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return with_options
