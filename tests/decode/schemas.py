"""Avro and Protobuf schemas for tests, and confluent-kafka's serializers for them."""

import json
from functools import cache

from confluent_kafka.schema_registry import Schema, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    struct_pb2,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

from tests.decode.wire import Record

_BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def _config(in_header):
    return _BY_TOPIC | ({"schema.id.serializer": header_schema_id_serializer} if in_header else {})


def _sender(serializer, part):
    def send(document):
        context = SerializationContext("events", part, [])
        data = serializer(document, context)
        return (
            Record(data, headers=context.headers) if part == "value" else Record(None, data, context.headers)
        )

    return send


def avro(registry, schema, *, references=(), in_header=False, part="value"):
    """A function that makes a `Record` of a document."""
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return _sender(AvroSerializer(registry.client, schema, conf=_config(in_header)), part)


def protobuf(registry, message, *, in_header=False):
    return _sender(ProtobufSerializer(type(message), registry.client, _config(in_header)), "value")(message)


def _field(number, name, kind, extra=""):
    kind = f'type_name: "{kind}"' if "." in kind else f"type: TYPE_{kind.upper()}"
    return f'field {{ number: {number} name: "{name}" {kind} {extra} }}'


_REPEATED = "label: LABEL_REPEATED"
_FILES = [
    f"""name: "shop/txn.proto" package: "shop" syntax: "proto3"
    message_type {{ name: "Txn" {_field(1, "order_id", "int64")} {_field(2, "country", "string")} }}""",
    f"""name: "events.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/txn.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
                 "google/protobuf/struct.proto"]
    enum_type {{ name: "Verdict" value {{ name: "OK" number: 0 }} value {{ name: "FRAUD" number: 1 }} }}
    enum_type {{ name: "Stage" value {{ name: "STAGE_UNSPECIFIED" number: 0 }} }}
    message_type {{ name: "Outcome"
      {_field(1, "id", "string")} {_field(2, "label", "bool")} {_field(3, "timestamp", "int64")} }}
    message_type {{ name: "Prediction"
      {_field(1, "id", "string")} {_field(2, "model", "string")} {_field(3, "prediction", "int32")}
      {_field(4, "score", "float")} {_field(5, "timestamp", "int64")} {_field(6, "origin", "string")} }}
    message_type {{ name: "Case"
      {_field(1, "txn", ".shop.Txn")} {_field(2, "is_fraud", "bool", "proto3_optional: true oneof_index: 0")}
      {_field(3, "verdict", ".shop.Verdict")} {_field(4, "decided_at", ".google.protobuf.Timestamp")}
      {_field(5, "flagged", ".google.protobuf.BoolValue")} {_field(6, "odds", "double", _REPEATED)}
      {_field(7, "tags", ".shop.Case.TagsEntry", _REPEATED)} {_field(8, "extra", ".google.protobuf.Struct")}
      {_field(9, "parent", ".shop.Case")} {_field(10, "stage", ".shop.Stage")}
      oneof_decl {{ name: "_is_fraud" }}
      nested_type {{ name: "TagsEntry" options {{ map_entry: true }}
        {_field(1, "key", "string")} {_field(2, "value", "string")} }}
      nested_type {{ name: "Appeal" {_field(1, "label", "string")} {_field(2, "id", "string")} }} }}""",
    f"""name: "inference.proto" package: "shop" syntax: "proto3"
    message_type {{ name: "InferTensorContents" {_field(3, "int64_contents", "int64", _REPEATED)}
      {_field(6, "fp32_contents", "float", _REPEATED)} {_field(8, "bytes_contents", "bytes", _REPEATED)} }}
    message_type {{ name: "InferOutputTensor" {_field(1, "name", "string")} {_field(2, "datatype", "string")}
      {_field(3, "shape", "int64", _REPEATED)} {_field(5, "contents", ".shop.InferTensorContents")} }}
    message_type {{ name: "ModelInferResponse" {_field(1, "model_name", "string")} {_field(3, "id", "string")}
      {_field(5, "outputs", ".shop.InferOutputTensor", _REPEATED)}
      {_field(6, "raw_output_contents", "bytes", _REPEATED)} }}""",
]


@cache
def _pool():
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2, struct_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in _FILES:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return pool


@cache
def message_type(name):
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"shop.{name}"))


def message(name, /, **fields):
    return message_type(name)(**fields)
