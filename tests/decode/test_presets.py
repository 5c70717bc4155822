import base64
import json
import struct
from pathlib import Path

import pytest

from mccmon.decode.decoder import Decoder
from mccmon.settings.load import load_settings
from mccmon.settings.presets import PRESETS
from mccmon.settings.source import SourceSettings
from tests.decode.schemas import avro, message, protobuf, record
from tests.decode.wire import NOW, RECORD_TIME, Record, at, classes, decode, messages, names, pairs, reasons

RESPONSE = "org.kubeflow.serving.inference.response"
PROBABILITIES = {"name": "proba", "datatype": "FP32", "shape": [2, 2], "data": [0.1, 0.9, 0.8, 0.2]}


def example(name, *sent):
    """Decode one list of messages with each source of an example in config/."""
    (task,) = load_settings(Path(__file__).parents[2] / "config" / f"{name}.yaml").tasks.values()
    return [
        Decoder(source, task).decode(messages(items), NOW)
        for source, items in zip(task.sources, sent, strict=True)
    ]


def encoded(data):
    return base64.b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode()


def cloud_event(body, **attributes):
    usual = {"id": "r1", "type": RESPONSE, "inferenceservicename": "fraud", "component": "predictor"}
    return Record(body, headers={f"ce_{name}": value for name, value in (usual | attributes).items()})


def structured(**fields):
    usual = {"specversion": "1.0", "id": "r1", "type": RESPONSE, "inferenceservicename": "fraud"}
    return Record(usual | fields, headers={"content-type": "Application/CloudEvents+JSON; charset=UTF-8"})


def with_binary_output():
    output = {"name": "y", "datatype": "INT64", "shape": [2], "parameters": {"binary_data_size": 16}}
    other = {"name": "z", "datatype": "UINT8", "shape": [99], "parameters": {"binary_data_size": 99}}
    return json.dumps({"outputs": [output, other]}).encode() + struct.pack("<2q", 1, 0) + b"[" * 99


@pytest.mark.parametrize(
    "response",
    [
        cloud_event({"predictions": [1, 0], "batchId": "b7"}),
        cloud_event({"predictions": [[0.1, 0.9], [0.8, 0.2]]}),
        cloud_event({"id": "x9", "model_name": "other", "model_version": None, "outputs": [PROBABILITIES]}),
        cloud_event(with_binary_output()),
        structured(data={"predictions": [1, 0]}),
        structured(data={"id": "x9", "outputs": [PROBABILITIES]}),
        structured(data_base64=encoded({"predictions": [1, 0]})),
        structured(data_base64=encoded(with_binary_output())),
    ],
)
def test_kserve_responses_join_by_event_id_and_row(response):
    predictions, outcomes = example("kserve", [response], [{"id": "r1", "label": [1, 1]}])
    assert (pairs(predictions, outcomes), names(predictions.events.model)) == (
        [("1", "1"), ("1", "0")],
        ["fraud"] * 2,
    )


def test_kserve_requests_and_other_components_are_ignored():
    request = RESPONSE.replace("response", "request")
    decoded = decode(
        cloud_event(b"\x89PNG", type=request),
        structured(type=request, data={"instances": [[1]]}),
        cloud_event({"predictions": ["transformed"]}, component="transformer"),
        cloud_event({"predictions": [1]}, time="2026-03-01T12:00:00.123456789Z"),
        preset="kserve",
    )
    assert (classes(decoded), decoded.ignored) == ([(None, "1")], 3)
    assert decoded.events.time == at("2026-03-01T12:00:00.123456")


def test_kserve_outputs_and_object_rows_are_chosen_by_name():
    outputs = [{"name": "embedding", "datatype": "FP32", "shape": [1], "data": [0.5]}, PROBABILITIES]
    bodies = [
        {"outputs": outputs},
        {"predictions": [{"y": "a"}]},
        {"outputs": [PROBABILITIES | {"shape": [3, 2]}]},
    ]
    path = "outputs[name=proba].tensor() | predictions[*].y"
    decoded = decode(*map(cloud_event, bodies), preset="kserve", fields={"prediction": path})
    assert (names(decoded.events.predicted), reasons(decoded)) == (["1", "0", "a"], {"malformed": 1})


def seldon(kind, body, prefix="", **headers):
    headers = {"type": f"io.seldon.serving.{kind}", "requestid": "r1"} | headers
    return Record(body, headers={prefix + name: value for name, value in headers.items()})


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"names": ["ok", "fraud"], "ndarray": [[0.2, 0.8]]}, "meta": {}},
        {"data": {"tensor": {"shape": [1, 2], "values": [0.2, 0.8]}}},
        {"strData": "fraud"},
        {"jsonData": ["fraud"]},
        {"binData": encoded(b"fraud")},
    ],
)
def test_seldon_1_joins_responses_and_feedback_on_one_topic(body):
    (decoded,) = example(
        "seldon-core-1",
        [
            seldon("inference.request", {"data": {"ndarray": [[1, 0]]}}, modelid="clf"),
            seldon("inference.response", {"data": {"ndarray": [[1, 0]]}}, modelid="scaler"),
            seldon("inference.response", body, modelid="clf"),
            seldon("feedback", {"truth": {"data": {"ndarray": [[0, 1]]}}, "reward": 0}),
            seldon("feedback", {"reward": 1}),
        ],
    )
    assert (pairs(decoded), decoded.ignored, decoded.rejections) == ([("fraud", "fraud")], 3, ())
    assert decoded.events.time[0] == RECORD_TIME


def test_seldon_1_cloud_events_join_on_the_request_id():
    response = seldon("inference.response", {"data": {"ndarray": [1]}}, "ce_", id="e1")
    feedback = seldon("feedback", {"truth": {"data": {"ndarray": [0]}}}, "ce_", id="e2")
    assert pairs(decode(response, feedback, preset="seldon-core-1")) == [("0", "1")]


def test_seldon_1_feedback_with_its_response_is_a_ready_pair():
    body = {"request": {"data": {"ndarray": [[5]]}}, "response": {"data": {"ndarray": [[0.9, 0.1]]}}}
    feedback = seldon("feedback", body | {"truth": {"data": {"ndarray": [[0, 1]]}}})
    assert classes(decode(feedback, preset="seldon-core-1")) == [("1", "0")]


def inference(datatype, shape, raw=None, **contents):
    output = {"name": "y", "datatype": datatype, "shape": shape, "contents": contents or None}
    return message(
        "ModelInferResponse", model_name="clf_1", id="x9", outputs=[output], raw_output_contents=raw
    )


@pytest.mark.parametrize(
    "response",
    [
        inference("INT64", [2, 1], int64_contents=[1, 0]),
        inference("FP32", [2, 2], fp32_contents=[0.1, 0.9, 0.8, 0.2]),
        inference("BYTES", [2], bytes_contents=[b"true", b"false"]),
        inference("FP16", [2, 2], [struct.pack("<4e", 0.1, 0.9, 0.8, 0.2)]),
        inference("BOOL", [2], [b"\1\0"]),
        inference("BYTES", [2], [b"\4\0\0\0true\1\0\0\0" + b"0"]),
    ],
)
def test_seldon_2_outputs_are_read_in_every_form(registry, response):
    values = [response.SerializeToString(), protobuf(registry, response).value, {"outputs": [PROBABILITIES]}]
    sent = [Record(value, "3.fraud.r1", {"x-request-id": "r1"}) for value in [*values, b"\n\xffcut"]]
    predictions, outcomes = example("seldon-core-2", sent, [{"id": "r1", "label": [0, 0]}])
    assert (pairs(predictions, outcomes), reasons(predictions)) == (
        [("0", "1"), ("0", "0")] * 3,
        {"malformed": 1},
    )


def capture(data, encoding="CSV", **metadata):
    output = {
        "observedContentType": "text/csv; charset=utf-8",
        "mode": "OUTPUT",
        "data": data,
        "encoding": encoding,
    }
    metadata = {"eventId": "e1", "inferenceTime": "2026-03-01T12:00:00Z"} | metadata
    return {"captureData": {"endpointOutput": output}, "eventMetadata": metadata, "eventVersion": "0"}


def truth(id, data="1"):
    return {"groundTruthData": {"data": data, "encoding": "CSV"}, "eventMetadata": {"eventId": id}}


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("0.83\n", "CSV"),
        (encoded(b"0.83"), "BASE64"),
        ('{"predictions": [{"score": 0.83, "predicted_label": 1}]}', "JSON"),
        (encoded({"predictions": [{"score": 0.83}]}), "BASE64"),
    ],
)
def test_sagemaker_truth_matches_the_inference_id_or_else_the_event_id(data, encoding):
    captures = [capture(data, encoding, inferenceId="order-7"), capture("0.2", eventId="e2")]
    predictions, outcomes = example("sagemaker", captures, [truth("order-7"), truth("e1", "0"), truth("e2")])
    assert pairs(predictions, outcomes) == [("1", "1"), ("1", "0")]
    assert (names(predictions.events.model)[0], predictions.events.time[0]) == (
        "churn-all-traffic",
        at("2026-03-01T12:00"),
    )
    assert outcomes.events.label_time[0] == RECORD_TIME


def test_sagemaker_cells_are_classes_and_several_need_to_be_named():
    sent = [
        capture("cat"),
        capture("007"),
        capture("1\n0\n"),
        capture("0,0.99"),
        {"captureData": {"endpointInput": {}}},
    ]
    decoded = decode(*sent, preset="sagemaker-capture")
    assert (names(decoded.events.predicted), reasons(decoded)) == (
        ["cat", "007", "1", "0"],
        {"bad_vector": 1, "no_class": 1},
    )
    for fields, expected in (({"prediction": "[*][0]"}, "0"), ({"probabilities": "."}, "1")):
        assert classes(decode(capture("0,0.99"), preset="sagemaker-capture", fields=fields)) == [
            (None, expected)
        ]


def change(op, after=None, before=None):
    source = {"table": "cases", "ts_ms": 1772366400000}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1772366400250}


def wrapped(payload):
    return {"schema": {"type": "struct", "fields": []}, "payload": payload}


CASES = {"preset": "debezium", "fields": {"label": "is_fraud", "label_timestamp": "decided_at"}}


@pytest.mark.parametrize("wrap", [dict, wrapped])
def test_debezium_labels_come_from_rows_and_the_rest_is_ignored(wrap):
    changes = [
        change("c", {"id": 42, "is_fraud": None}),
        change(
            "u", {"id": 42, "is_fraud": True, "decided_at": 1772366300000000}, {"id": 42, "is_fraud": False}
        ),
        change("r", {"id": 42, "is_fraud": False, "decided_at": None}),
        change("d", before={"id": 42, "is_fraud": True}),
        change("t"),
        {"op": "m", "message": {"prefix": "p"}},
    ]
    _, decoded = example("debezium", [], [*map(wrap, changes), None])
    assert (names(decoded.events.actual), decoded.ignored, decoded.rejections) == (["1", "0"], 5, ())
    assert decoded.events.label_time.tolist() == [at("2026-03-01T11:58:20"), at("2026-03-01T12:00")]


def test_debezium_flattened_rows_mark_deletes_with_text():
    sent = [{"id": 42, "is_fraud": True, "__deleted": deleted} for deleted in ("false", "true")]
    assert names(decode(*sent, **CASES).events.actual) == ["1"]
    assert names(decode(*sent, **CASES, withdraw_on="delete").events.actual) == ["1", "withdrawn"]


@pytest.mark.parametrize("wrap", [dict, wrapped])
def test_debezium_deletes_and_tombstones_can_take_a_label_back(wrap):
    key, row = json.dumps(wrap({"id": 42})), {"id": 42, "is_fraud": True, "decided_at": "2026-01-01"}
    sent = [Record(value, key) for value in (wrap(change("c", row)), wrap(change("d", before=row)), None)]
    events = decode(*sent, **CASES, withdraw_on=["delete", "tombstone"]).events
    assert (names(events.actual), len(set(events.id))) == (["1", "withdrawn", "withdrawn"], 1)
    assert events.label_time.tolist() == [at("2026-01-01"), at("2026-03-01T12:00"), RECORD_TIME]


@pytest.mark.parametrize(
    ("id", "path"),
    [("Kg==", "id.decimal()"), ("EGg=", "id.decimal(2)"), ({"scale": 2, "value": "EGg="}, "id.decimal()")],
)
def test_debezium_numeric_ids_join_plain_ones(id, path):
    outcome = decode(change("c", {"id": id, "label": True}), preset="debezium", fields={"id": path})
    assert pairs(decode({"id": 42, "prediction": 0}), outcome) == [("1", "0")]


def test_debezium_in_avro_is_read_alike(registry):
    row = record("Value", id="long", is_fraud="boolean")
    source = record("Source", table="string", ts_ms="long")
    send = avro(
        registry,
        record(
            "Envelope",
            before=["null", row],
            after=["null", "Value"],
            source=source,
            op="string",
            ts_ms="long",
        ),
    )
    decoded = decode(
        send(change("c", {"id": 42, "is_fraud": False})), registry={"url": registry.url}, **CASES
    )
    assert pairs(decode({"id": "42", "prediction": 1}), decoded) == [("0", "1")]


def test_the_example_for_a_registry_reads_its_messages():
    scored = {"txn": {"id": 7}, "result": {"is_fraud": True, "probability": 0.9}, "scored_at": 1772366400000}
    assert pairs(*example("schema-registry", [scored], [Record({"chargeback": False}, "7")])) == [("0", "1")]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_only_settings_that_a_user_could_write(preset):
    source = SourceSettings(topic="t", preset=preset)
    spelled_out = SourceSettings.model_validate(source.model_dump() | {"preset": None})
    assert spelled_out == source.model_copy(update={"preset": None})
