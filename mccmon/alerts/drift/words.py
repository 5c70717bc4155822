"""Puts an incident's facts into sentences."""

from collections.abc import Iterator

from mccmon.alerts.drift.explain import Facts
from mccmon.base.text import listing

_CAUSES = {
    "class_shares": "Each class is missed about as often as before: only the class shares have changed.",
    "traffic_mix": "MCC by {mix_of} is about as before: only the task's mix of traffic has changed.",
}


def describe(facts: Facts, model: str) -> str:
    """`model` is the one that the alert has, and so need not be named."""
    if "shares" in facts:
        moved = _moves(facts["shares"])
        return f"The share of predictions{_of(facts, model)} has moved since {facts['since']}: {moved}."
    return " ".join(_sentences(facts, model))


def _sentences(facts: Facts, model: str) -> Iterator[str]:
    subject = f"{'Adjusted MCC' if facts['adjusted'] else 'MCC'}{_of(facts, model)}"
    normal, mcc, since = facts["normal_mcc"], facts["mcc"], facts["since"]
    found = "too few pairs to tell" if mcc is None else f"{mcc:z.2f} (over {facts['pairs']:,} pairs)"
    if normal is None:
        yield f"{subject} is {found} since {since}, which is no better than guessing."
        yield "Check that the predictions are not constant, and that no two classes are swapped."
        return
    if "class" in facts["series"]:
        yield f"Class {facts['series']['class']} is missed far more often than is normal."
    whose = " (the task's normal)" if "reference_of" in facts else ""
    if mcc is not None and round(mcc, 2) < round(normal, 2):
        yield f"{subject} fell from {normal:.2f}{whose} to {found} since {since}."
    else:
        yield f"{subject} is {found} since {since}, against a normal of {normal:.2f}."
    if "beside_mcc" in facts:
        yield f"The other models have {facts['beside_mcc']:z.2f}."
    if facts["new_classes"]:
        yield f"Many of the errors involve a class that is new: {listing(facts['new_classes'])}."
    if facts["cause"] in _CAUSES:
        yield _CAUSES[facts["cause"]].format(**facts)
    elif facts["error_rates"]:
        yield f"The error rate moved: {_moves(facts['error_rates'])}."
    for each in facts["slices"]:
        yield (
            f"{each['slice']}={each['slice_value']} has {each['share_of_extra_errors']:.0%} of the extra "
            f"errors and {each['share_of_pairs']:.0%} of the pairs."
        )
    for each in facts["also"]:
        # That slice values fall with their task or model is no news. That one falls with another is.
        is_news = not each["series"] or ("slice" in each["series"] and "slice" in facts["series"])
        if is_news and each["mcc"] is not None:
            fell = "fell from {normal_mcc:.2f} to {mcc:z.2f} since {since}.".format(**each)
            yield f"MCC{_of(each, model)} {fell}" if each["series"] else f"The whole task {fell}"


def _of(facts: Facts, model: str) -> str:
    series = facts["series"]
    if "slice" in series:
        return f" for {series['slice']}={series['slice_value']}"
    if series.get("model", model) != model:
        return f" of model {series['model']}"
    return " of the whole task" if facts.get("spread") or (not series and "beside_mcc" in facts) else ""


def _moves(classes: list[Facts]) -> str:
    return listing(
        [f"class {each['class']} from {each['normal']:.1%} to {each['now']:.1%}" for each in classes], 3
    )
