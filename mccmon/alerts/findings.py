"""The findings that need a person, as alerts. A withheld MCC silences other alerts, so these must speak."""

from collections.abc import Iterator, Sequence

from mccmon.alerts.alert import TASK_WIDE, Alert, State
from mccmon.alerts.view import View
from mccmon.diagnose.diagnosis import FIRING_BY_MODEL
from mccmon.diagnose.finding import Finding
from mccmon.diagnose.losses import REJECTED

FINDING_ALERTS = (REJECTED, *FIRING_BY_MODEL)


def finding_alerts(view: View) -> Iterator[Alert]:
    diagnosis = view.diagnosis
    yield _alert(REJECTED, TASK_WIDE, diagnosis.rejecting)
    for code, model in enumerate(view.names.models):
        firing = diagnosis.firing(code)
        for name in FIRING_BY_MODEL if model else ():
            yield _alert(name, model, [each for each in firing if each.name == name])


def _alert(name: str, model: str, findings: Sequence[Finding]) -> Alert:
    if not findings:
        return Alert(name, model, "warning", State.OK)
    message = " ".join(each.message for each in findings)
    return Alert(name, model, "warning", State.FIRING, message, details=dict(findings[0].details))
