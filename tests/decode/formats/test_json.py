"""The kernel that calls yyjson answers to the standard library's parser."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mccmon.decode.formats.json import JsonFormat
from mccmon.decode.formats.shape import Shape
from mccmon.decode.rejects import RejectReason
from mccmon.decode.values.packed import pack

KEYS = st.sampled_from(["a", "b", "ab", "", 'é"', "k" * 40])
SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.text()
)
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=20)
PATHS = st.lists(st.lists(KEYS, max_size=3), min_size=1, max_size=4)


def shape_of(*paths):
    shape = Shape()
    for path in paths:
        shape.add(path).whole = True
    return shape


def read(messages, shape, nesting=64):
    return JsonFormat(shape, nesting).read(pack(messages))


def wanted(document, shape):
    if shape.only_named and isinstance(document, list):
        return [wanted(each, shape) for each in document]
    if shape.only_named and isinstance(document, dict):
        return {key: wanted(each, shape.steps[key]) for key, each in document.items() if key in shape.steps}
    return document


def depth(document):
    if not isinstance(document, list | dict):
        return 0
    return 1 + max(map(depth, document.values() if isinstance(document, dict) else document), default=0)


@given(st.lists(DOCUMENTS, min_size=1, max_size=5), PATHS, st.booleans(), st.sampled_from([None, 1]))
def test_it_keeps_exactly_what_the_paths_lead_to(documents, paths, escaped, indent):
    shape = shape_of(*paths)
    messages = [json.dumps(each, ensure_ascii=escaped, indent=indent) for each in documents]
    assert repr(read(messages, shape).tolist()) == repr([wanted(each, shape) for each in documents])


@given(DOCUMENTS, st.integers(1, 4))
def test_a_document_is_too_deep_just_past_the_limit(document, nesting):
    kind = read([json.dumps(document)], shape_of("a"), nesting).kind[0]
    assert (kind == RejectReason.TOO_DEEP) == (depth(document) > nesting)


@given(DOCUMENTS, st.data())
def test_a_message_that_is_cut_short_is_malformed_and_costs_its_neighbours_nothing(document, data):
    whole = json.dumps({"a": 1, "b": document}).encode()
    found = read([whole, whole[: data.draw(st.integers(0, len(whole) - 1))], whole], shape_of("a"))
    assert found.kind[1] == RejectReason.MALFORMED
    assert found.tolist() == [{"a": 1}, None, {"a": 1}]


@pytest.mark.parametrize("damage", [rb"\ud83d", rb"\uDE00", rb"\ud83d\u0041", b"\xe9", b"\xf0\x9f"])
def test_a_damaged_character_matters_only_in_a_wanted_field(damage):
    message = b'\xef\xbb\xbf{"a": "\\\\ud83d \\ud83d\\ude00 \\ufffd", "b": "%s"}' % damage
    assert read([message], shape_of("a")).tolist() == [{"a": "\\ud83d 😀 \ufffd"}]
    assert read([message], shape_of("b")).kind[0] == RejectReason.MALFORMED


def test_documents_may_take_more_room_than_their_text():
    documents = [[-1] * size for size in np.arange(0, 3000, 30)]
    messages = [json.dumps(each, separators=",:") for each in documents]
    assert read(messages, shape_of("")).tolist() == documents


def test_an_integer_past_64_bits_keeps_its_digits_and_a_float_past_them_is_infinite():
    assert read([f"[{2**70}, -{2**70}, -1e999]"], shape_of("")).tolist() == [
        [str(2**70), str(-(2**70)), -np.inf]
    ]
