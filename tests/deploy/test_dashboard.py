import json
import math
import re
from pathlib import Path

import jsonschema
import pytest

TEXT = (Path(__file__).parents[2] / "deploy/grafana/dashboard.json").read_text()
BOARD = json.loads(TEXT)
QUERIES = {
    (panel["title"], target["legendFormat"]): target["expr"]
    for panel in BOARD["panels"]
    for target in panel.get("targets", ())
}


def as_grafana_sends(query, **chosen):
    """Its `regex` format puts a backslash before each character that a regular expression would act on."""
    chosen = {"job": "mccmon", "task": "fraud", "window": "1h"} | chosen
    query = query.replace("$__rate_interval", "1m")
    return re.sub(
        r"\$\{(\w+):regex\}", lambda use: re.sub(r"[][\\^$*+?.(){}|/]", r"\\\g<0>", chosen[use[1]]), query
    )


@pytest.fixture(scope="module")
def shown(chain):
    """What a panel's query returns once the challenger has fallen, with that model chosen."""
    for wrong_in_ten in (1, 5):
        chain.send_junk()
        chain.send(1000, wrong_in_ten)
        chain.prometheus.evaluated(3)
    chain.prometheus.until("sum(mccmon_messages_total) == 2 * 6002 and sum(mccmon_alert_firing) == 2")
    chain.prometheus.evaluated(2)
    return lambda *key: chain.prometheus.query(as_grafana_sends(QUERIES[key], model=chain.challenger))


# The SDK would have us write Grafana's second format, which older Grafanas cannot load.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_json_is_what_its_source_generates():
    from deploy.grafana.dashboard import render

    assert render() == TEXT, "Run `python -m deploy.grafana.dashboard`."


def test_the_json_passes_grafanas_schema(shared_data):
    jsonschema.validate(BOARD, json.loads((shared_data / "grafana_dashboard.schema.json").read_text()))


def test_nothing_is_averaged_or_summed():
    assert [key for key, query in QUERIES.items() if re.search(r"\b(avg|sum)", query)] == []


def test_every_variable_is_escaped_inside_a_raw_string():
    for query in [*QUERIES.values(), *(variable["query"] for variable in BOARD["templating"]["list"])]:
        assert "$" not in re.sub(r"=~`\$\{\w+:regex\}\|?`|\$__rate_interval", "", query)


def test_every_query_returns_numbers(shown):
    found = {key: [value for _, value in shown(*key)] for key in QUERIES}
    assert [key for key, values in found.items() if not (values and all(map(math.isfinite, values)))] == []


def test_every_variable_offers_its_values(chain, shown):
    offered = {}
    for variable in BOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(
            r"label_values\((.+), (\w+)\)", as_grafana_sends(variable["query"])
        ).groups()
        offered[variable["name"]] = chain.prometheus.api(f"label/{label}/values", **{"match[]": selector})
    assert offered == {
        "job": ["mccmon"],
        "task": ["fraud"],
        "model": ["champion", chain.challenger],
        "window": ["1h", "all", "last_200"],
    }


def test_a_pair_shows_as_one_and_an_odd_name_selects_only_its_own_model(shown):
    assert shown("MCC and its 95% interval", "MCC") == [({}, pytest.approx(0.4))]
    cells = {(its["actual"], its["predicted"]): n for its, n in shown("Confusion matrix", "Confusion matrix")}
    assert cells == {("0", "0"): 700, ("0", "1"): 300, ("1", "0"): 300, ("1", "1"): 700}
    counted = {title: shown(title, title) for title in ("Models", "Alerts firing", "Tasks down")}
    assert counted == {"Models": [({}, 2)], "Alerts firing": [({}, 1)], "Tasks down": [({}, 0)]}
