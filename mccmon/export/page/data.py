"""Chooses the cards: for the served page those that its address names, and for a report all."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from mccmon.export.page.cards import cards_of, compared
from mccmon.export.page.document import Cards, Focus, PageData
from mccmon.export.page.opening import gravest_first, gravest_task, is_pooled, opening_focus
from mccmon.export.status.document import ModelStatus, TaskStatus
from mccmon.export.status.models import TROUBLE, add_detail, rank_by_all_pairs
from mccmon.export.status.render import outline
from mccmon.query.question import BadQuestion
from mccmon.settings.windows import ALL
from mccmon.snapshot import Snapshot, TaskSnapshot

_MOST_FALLS = 10
_MOST_COMPARISONS = 40
"""A report holds at most so many, since each takes a pass over all the ids."""


def page_data(snapshot: Snapshot, asked: Mapping[str, str]) -> PageData:
    """One model in full, and the others as the list shows them. An unknown name counts as none."""
    status, cards = outline(snapshot), []
    status.alert_history = []
    for each in status.tasks:
        each.models = gravest_first(each)
    task = next((each for each in status.tasks if each.name == asked.get("task")), gravest_task(status.tasks))
    chosen = None
    if task and task.models and asked.get("cards") != "none":
        chosen = next((model for model in task.models if model.name == asked.get("model")), task.models[0])
        cards = [_asked_cards(next(t for t in snapshot.tasks if t.name == task.name), task, chosen, asked)]
    for model in (model for each in status.tasks for model in each.models if model is not chosen):
        model.windows = {model.window: model.windows[model.window]}
        model.alerts = [alert for alert in model.alerts if alert.state in TROUBLE]
    return PageData(status, task.name if task else None, cards)


def report_data(snapshot: Snapshot) -> PageData:
    status, tasks = outline(snapshot), {task.name: task for task in snapshot.tasks}
    cards = [each for task in status.tasks for each in _report_cards(tasks[task.name], task)]
    first = gravest_task(status.tasks)
    return PageData(status, first.name if first else None, cards)


def _asked_cards(
    snapshot: TaskSnapshot, task: TaskStatus, model: ModelStatus, asked: Mapping[str, str]
) -> Cards:
    add_detail(snapshot.view, [model])
    opening = focus = opening_focus(task, model, model.window)
    part = {"slice": asked["slice"], "value": asked.get("value")} if asked.get("slice") in task.slices else {}
    if asked.get("from"):
        focus = Focus(start=asked["from"], end=asked.get("to"), **part)
    elif asked.get("window") in task.windows:
        focus = Focus(asked["window"], **part)
    is_opening = (focus.start, focus.end) == (opening.start, opening.end)
    try:
        (cards,) = cards_of(snapshot, [model], focus, is_opening, is_pooled(task, model, focus))
    except BadQuestion as error:
        (cards,) = cards_of(snapshot, [model], Focus(model.window))
        cards.notes = [f"That range cannot be shown. {error}"]
    rivals = _rivals(snapshot, task, model)
    for rival in [asked["against"]] if asked.get("against") in rivals else rivals[:1]:
        with suppress(BadQuestion):
            cards.comparisons = [compared(snapshot, model, rival, cards.focus)]
    return cards


def _report_cards(snapshot: TaskSnapshot, task: TaskStatus) -> list[Cards]:
    """Those of each model's fall, and then of every window from the longest down."""
    if not task.models:
        return []
    rank_by_all_pairs(task.models)
    add_detail(snapshot.view, task.models)
    models, found = {model.name: model for model in gravest_first(task)}, list[Cards]()
    for model in islice(models.values(), _MOST_FALLS):
        if (focus := opening_focus(task, model, ALL)) != Focus(ALL):
            found += cards_of(snapshot, [model], focus, True, is_pooled(task, model, focus))
    for window in reversed(task.windows):
        found += cards_of(snapshot, [*models.values()], Focus(window))

    # Every card gets its first rival before any gets its second.
    rivals = cache(lambda name: _rivals(snapshot, task, models[name]))
    wanted = ((cards, choice) for choice in range(len(models) - 1) for cards in found)
    for cards, choice in islice(wanted, _MOST_COMPARISONS):
        rival = rivals(cards.model)[choice]
        cards.comparisons = [*cards.comparisons, compared(snapshot, models[cards.model], rival, cards.focus)]
    rank = {name: index for index, name in enumerate(models)}
    return sorted(found, key=lambda cards: rank[cards.model])


def _rivals(snapshot: TaskSnapshot, task: TaskStatus, model: ModelStatus) -> Sequence[str]:
    """The other models: its partner under `compare` first, then those with the most recent pairs."""
    partners = snapshot.view.settings.compare or ()

    def key(other: ModelStatus) -> tuple[bool, list[int]]:
        return {model.name, other.name} == {*partners}, [each.pairs for each in other.windows.values()]

    return [other.name for other in sorted(task.models, key=key, reverse=True) if other is not model]
