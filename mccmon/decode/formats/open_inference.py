"""The binary responses of the Open Inference Protocol (V2) → the documents of its JSON responses."""

import json
from functools import cache
from typing import Any

import msgspec
import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from mccmon.decode.formats.protobuf import split_indexes

_TYPES = {
    "BOOL": "?", "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8", "UINT8": "u1",
    "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8",
}  # fmt: skip
# The parts of ModelInferResponse that matter here: each field's number, name and type, with [] if repeated.
_MESSAGES = {
    "Contents": {
        1: ("bools", "bool[]"), 2: ("ints", "int32[]"), 3: ("longs", "int64[]"), 4: ("uints", "uint32[]"),
        5: ("ulongs", "uint64[]"), 6: ("floats", "float[]"), 7: ("doubles", "double[]"),
        8: ("texts", "bytes[]"),
    },
    "Output": {
        1: ("name", "string"), 2: ("datatype", "string"), 3: ("shape", "int64[]"),
        5: ("contents", "Contents"),
    },
    "Response": {
        1: ("model_name", "string"), 2: ("model_version", "string"), 3: ("id", "string"),
        5: ("outputs", "Output[]"), 6: ("raw_output_contents", "bytes[]"),
    },
}  # fmt: skip


def read_binary(message: bytes) -> dict[str, Any]:
    return _read_with_binary_outputs(message) if message.startswith(b"{") else _read_protobuf(message)


def _read_protobuf(message: bytes) -> dict[str, Any]:
    response = _response_type().FromString(message)
    raw = response.raw_output_contents
    outputs = [
        {
            "name": output.name,
            "datatype": output.datatype,
            "shape": list(output.shape),
            "data": _from_raw(raw[index], output.datatype) if raw else _from_contents(output.contents),
        }
        for index, output in enumerate(response.outputs)
    ]
    names = {"id": response.id, "model_name": response.model_name, "model_version": response.model_version}
    return names | {"outputs": outputs}


def read_indexed_protobuf(message: bytes) -> dict[str, Any]:
    return _read_protobuf(split_indexes(message)[1])


def _read_with_binary_outputs(message: bytes) -> dict[str, Any]:
    """JSON that is followed by the raw bytes of some outputs."""
    end = json.JSONDecoder().raw_decode(message.decode("latin-1"))[1]
    response: dict[str, Any] = msgspec.json.decode(message[:end])
    for output in response["outputs"]:
        if (size := (output.get("parameters") or {}).get("binary_data_size")) is not None:
            output["data"] = _from_raw(message[end : end + size], output["datatype"])
            end += size
    if end != len(message):
        raise ValueError("the outputs do not account for every byte")
    return response


def _from_contents(contents: Any) -> list[Any]:
    return [value for _, values in contents.ListFields() for value in values]


def _from_raw(raw: bytes, datatype: str) -> list[Any] | None:
    if datatype != "BYTES":
        return np.frombuffer(raw, _TYPES[datatype]).tolist() if datatype in _TYPES else None
    texts, at = [], 0
    while at < len(raw):
        start = at + 4
        at = start + int.from_bytes(raw[at:start], "little")
        texts.append(raw[start:at])
    return texts if at == len(raw) else None


@cache
def _response_type() -> Any:
    file, kinds = FileDescriptorProto(name="open_inference.proto", syntax="proto3"), FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, written) in fields.items():
            kind = written.removesuffix("[]")
            label = kinds.LABEL_OPTIONAL if kind == written else kinds.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Response"))
