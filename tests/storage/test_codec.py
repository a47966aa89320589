"""The migration chain, and the agreement of schemas with runtime types."""

import msgspec
import pytest

from stream_bandit import UCB, ChangeDetector
from stream_bandit.engine import CHANGE_TEST_NAMES, EventKind
from stream_bandit.engine.pending import Status
from stream_bandit.policies.rule import Rule
from stream_bandit.storage import codec, schema
from stream_bandit.storage.errors import DamagedStateError, NewerFormatError
from stream_bandit.storage.formats import FORWARDED_BATCH, MANIFEST, SNAPSHOT


class Document(msgspec.Struct):
    version: int
    timeout_ms: int


def rename_field(document):
    return {"version": 2, "timeout": document["wait"]}


def convert_unit(document):
    return {"version": 4, "timeout_ms": 1000 * document["timeout"]}


# Versions 2 and 3 have the same fields.
FORMAT = codec.Format("the document", Document, 4, {1: rename_field, 3: convert_unit})


def build_record(document):
    return codec.append_checksum(codec.encode_msgpack(document))


@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "wait": 5},
        {"version": 2, "timeout": 5},
        {"version": 3, "timeout": 5},
        {"version": 4, "timeout_ms": 5000},
    ],
)
def test_every_version_migrates_to_the_current_schema_and_reports_its_stored_version(document):
    assert FORMAT.read_record(build_record(document)) == Document(document["version"], 5000)


@pytest.mark.parametrize(
    "document", [{"version": 0, "wait": 5}, {"version": 1}, {"version": 3, "timeout": "x"}, [4], {}]
)
def test_a_document_that_does_not_match_its_version_is_damaged(document):
    with pytest.raises(DamagedStateError, match="stored state is damaged"):
        FORMAT.read_record(build_record(document))


@pytest.mark.parametrize(
    ("stored_format", "document"),
    [
        (MANIFEST, {"unknown": [], "version": 99}),
        (SNAPSHOT, [99, {"unknown": []}]),
        (FORWARDED_BATCH, [99, {"unknown": []}]),
    ],
)
def test_a_newer_format_is_reported_whatever_its_other_fields(stored_format, document):
    message = f"format 99, and this release reads up to format {stored_format.version}: upgrade"
    with pytest.raises(NewerFormatError, match=message):
        stored_format.read_record(build_record(document))


@pytest.mark.parametrize(
    ("code_type", "codes"),
    [
        (schema.EventKindCode, list(EventKind)),
        (schema.StatusCode, list(Status)),
        (schema.ChangeCauseCode, list(range(len(CHANGE_TEST_NAMES) + 1))),
    ],
)
def test_the_schemas_accept_exactly_the_runtime_codes(code_type, codes):
    assert codec.decode_msgpack(codec.encode_msgpack(codes), list[code_type]) == codes
    for invalid_code in (-1, len(codes)):
        with pytest.raises(DamagedStateError):
            codec.decode_msgpack(codec.encode_msgpack(invalid_code), code_type)


def test_a_pickled_detector_of_a_newer_format_is_refused():
    state_class, (*fields, version) = ChangeDetector()._state.__reduce__()
    with pytest.raises(NewerFormatError, match="the pickled detector has format"):
        state_class(*fields, version + 1)


def test_the_layout_checksum_depends_on_field_types_but_not_on_field_names():
    def compute_checksum(fields):
        return Rule(
            "test", choose_arm=lambda *_: 0, learn_reward=lambda *_: 0, header_fields=fields
        ).layout_checksum

    assert compute_checksum([("renamed", "f8")]) == UCB.rule.layout_checksum
    assert compute_checksum([("exploration", "i8")]) != UCB.rule.layout_checksum
    assert compute_checksum([("exploration", "f8"), ("added", "f8")]) != UCB.rule.layout_checksum
