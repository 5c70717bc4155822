from tests.parts.prometheus import eventually

ROUNDS = 5
"""Evaluations of the rules in which a notice, if there were one, would have reached the receiver."""


def test_a_degrading_model_notifies_once_through_any_restart_and_recovery_resolves_it(chain):
    prometheus, notices, (first, second) = chain.prometheus, chain.receiver.notices, chain.pair

    def heard_once(expression):
        prometheus.until(expression)
        prometheus.evaluated(ROUNDS)
        return [notice["status"] for notice in notices]

    chain.send(400, wrong_in_ten=1)
    assert heard_once('count(mccmon_alert_state{alert="low", state="ok"}) == 4') == []

    chain.send(400, wrong_in_ten=5)
    eventually(lambda: notices, "the alert")
    assert heard_once("sum(mccmon_alert_firing) == 2") == ["firing"]
    assert notices[0]["labels"] == {
        "alertname": "MccmonAlert",
        "job": "mccmon",
        "task": "fraud",
        "model": chain.challenger,
        "alert": "low",
        "severity": "critical",
    }
    assert notices[0]["annotations"]["description"].startswith("When it began: MCC should be at least 0.5: ")

    assert first.stop() == 0
    assert heard_once("sum(up) == 1") == ["firing"]
    second.kill()
    assert heard_once("sum(up) == 0") == ["firing"]
    second.start()
    assert heard_once("sum(mccmon_caught_up) == 1") == ["firing"]

    chain.send(400, wrong_in_ten=0)
    eventually(lambda: len(notices) > 1, "the recovery")
    first.start()  # Its checkpoint says that the alert is firing.
    assert heard_once("sum(mccmon_caught_up) == 2") == ["firing", "resolved"]
    assert [
        rule["name"] for rule in prometheus.api("rules")["groups"][0]["rules"] if rule["health"] != "ok"
    ] == []
