"""The simulated messages as a schema registry's serializers write them, and a registry that knows them."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FIELDS = {
    "Prediction": {
        "id": "string",
        "model": "string",
        "prediction": "int",
        "score": "double",
        "country": "string",
        "channel": "string",
        "amount": "double",
        "timestamp": "string",
    },
    "Outcome": {
        "id": "string",
        "label": "int",
        "source": "string",
        "reviewer": "string",
        "timestamp": "string",
    },
}
_Field = descriptor_pb2.FieldDescriptorProto
_PROTOBUF_TYPES = {"string": _Field.TYPE_STRING, "int": _Field.TYPE_INT32, "double": _Field.TYPE_DOUBLE}

_schemas = []
"""The registry's answers, by id from 1."""


def _register(kind, text):
    """Returns the frame that goes before each message."""
    _schemas.append({"schemaType": kind, "schema": text})
    return b"\0" + len(_schemas).to_bytes(4)


def _avro_writer(name, fields):
    schema = {"type": "record", "name": name, "fields": [{"name": f, "type": t} for f, t in fields.items()]}
    frame, parsed = _register("AVRO", json.dumps(schema)), fastavro.parse_schema(schema)

    def write(message):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, msgspec.json.decode(message))
        return frame + body.getvalue()

    return write


def _protobuf_writer(name, fields):
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", syntax="proto2")
    described = file.message_type.add(name=name)
    for number, (field, kind) in enumerate(fields.items(), 1):
        described.field.add(
            name=field, number=number, type=_PROTOBUF_TYPES[kind], label=_Field.LABEL_OPTIONAL
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    build = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    # The last byte of the frame picks the file's first message.
    frame = _register("PROTOBUF", base64.b64encode(file.SerializeToString()).decode()) + b"\0"
    return lambda message: frame + build(**msgspec.json.decode(message)).SerializeToString()


def _json_schema_writer(name, _):
    return _register("JSON", json.dumps({"title": name, "type": "object"})).__add__


def _either(writer):
    prediction, outcome = (writer(name, fields) for name, fields in FIELDS.items())
    return lambda message: outcome(message) if b'"label"' in message else prediction(message)


avro, protobuf, json_schema = map(_either, (_avro_writer, _protobuf_writer, _json_schema_writer))


class _Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        id = int(self.path.removeprefix("/schemas/ids/").partition("?")[0])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(_schemas[id - 1]).encode())

    def log_message(self, *_):
        pass


@contextmanager
def registry():
    """Yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Answers) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
