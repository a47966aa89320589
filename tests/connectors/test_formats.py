"""Decoding of CSV dialects, JSON Lines and field values, valid and invalid."""

import json
import random

import pytest

from stream_bandit.engine import RejectedEventError, Rejection
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.formats.log_reader import open_log
from stream_bandit_connectors.settings import Settings
from tests.support.engines import Harness, decode_documents
from tests.support.streams import generate_mixed_traffic

NOON_TS = 1_800_014_400.0  # 2027-01-15 12:00 UTC
CANONICAL_CSV = "arm,reward,ts\ncafé,0.5,2027-01-15T12:00:00Z\nb,1,2027-01-15T12:00:00Z\n"


@pytest.fixture
def decode_log(tmp_path):
    def decode_log(content, file_name="log.csv", **settings):
        """Return (arm, reward, ts) for each event, and (reason, detail) for each rejection."""
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_log(str(path), Settings(**settings)) as reader:
            return [
                (item.reason, item.detail)
                if type(item) is Rejection
                else (item.arm, item.reward, item.ts)
                for item in reader
            ]

    return decode_log


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
        CANONICAL_CSV.replace("\n", "\r"),
        CANONICAL_CSV.replace(",", ";").replace("0.5", "0,5"),
        CANONICAL_CSV.replace(",", "\t"),
        CANONICAL_CSV.replace(",", " , "),
        CANONICAL_CSV.replace("arm,reward,ts", '"ARM","Reward","TS"'),
        "Rewards, January\n\n" + CANONICAL_CSV.replace("\nb", "\n,,\n\nb").rstrip(),
        CANONICAL_CSV.replace("2027-01-15T12:00:00Z", "15/01/2027 12:00"),
        CANONICAL_CSV.replace("2027-01-15T12:00:00Z", '"Jan 15, 2027 1:00 PM +01:00"'),
        CANONICAL_CSV.replace("2027-01-15T12:00:00Z", "1800014400000"),
        CANONICAL_CSV.replace("2027-01-15T12:00:00Z", "20270115120000"),
        '{"Arm":"café","reward":"0.5","ts":1800014400}\n\n{"arm":"b","reward":true,"ts":1.8000144e12}',
    ],
)
def test_every_dialect_gives_the_same_events(decode_log, content):
    assert decode_log(content) == [("café", 0.5, NOON_TS), ("b", 1.0, NOON_TS)]


@pytest.mark.parametrize(
    ("row", "setting_name", "settings", "expected"),
    [
        ("a;1;01/02/2027", "date-order", {"date_order": "day-first"}, ("a", 1, 1_801_440_000)),
        ("a;1,234;", "decimal-comma", {"decimal_comma": True}, ("a", 1.234, None)),
    ],
)
def test_an_ambiguous_value_names_the_setting_that_resolves_it(
    decode_log, row, setting_name, settings, expected
):
    [(reason, detail)] = decode_log(f"arm;reward;ts\n{row}\n")
    assert reason == "invalid-field"
    assert setting_name in detail
    assert decode_log(f"arm;reward;ts\n{row}\n", **settings) == [expected]


def test_an_unmatched_quote_rejects_one_row_and_a_quoted_newline_is_accepted(decode_log):
    rows = decode_log('arm,reward\n"two\nlines",1\n"stray,0\nb,1\n')
    assert [row[0] for row in rows] == ["two\nlines", "malformed", "b"]


def test_dotted_paths_select_nested_fields(decode_log):
    line = json.dumps({"route": {"gateway": "a"}, "result": {"ok": True}})
    field_settings = {"arm_field": "route.gateway", "reward_field": "result.ok"}
    assert decode_log(line, "log.jsonl", **field_settings) == [("a", 1.0, None)]


@pytest.mark.parametrize("content", [CANONICAL_CSV, '{"arm": "a", "reward": 1, "ts": 5}'])
def test_the_error_for_a_misspelled_field_lists_the_existing_fields(decode_log, content):
    with pytest.raises(ServiceError, match="'tz', but the fields are 'arm', 'reward', 'ts'"):
        decode_log(content, time_field="tz")


def test_the_error_for_missing_columns_lists_the_existing_columns(decode_log):
    with pytest.raises(ServiceError, match="the fields are 'node', 'rtt'"):
        decode_log("node,rtt\na,1\n")


EDGE_CASE_VALUES = [
    *(None, True, -1, 0, 2**64, 10**400, 1e308, -1e-320, "", " ", "nan", "1e999", "\x00", "\ud800"),
    *("٣", "²", "9" * 5000, "0000-00-00", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00+23:59"),
    *("12:99 PM", "1 1 1 1", "[", "[[]]", "{}", [], [None], [[1]], {}, {"a": "x"}, {"": 1e308}),
]


def test_no_edge_case_value_or_corrupt_byte_crashes_the_decoder_or_the_engine(decode_log):
    rng = random.Random(1)
    harness = Harness(wait=5)
    documents = []
    for event in generate_mixed_traffic(20_000, 1):
        if isinstance(event, dict):
            field = rng.choice(["type", "bandit", "id", "arm", "reward", "ts", "arms", "means"])
            event = json.dumps({**event, field: rng.choice(EDGE_CASE_VALUES)}).encode()
        data = bytearray(event)
        for _ in range(rng.choice([0, 0, 1, 3])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        documents.append(bytes(data))
    outputs = harness.process_items(decode_documents(documents, harness.settings))
    json.dumps(outputs + harness.end_input(), allow_nan=False)  # Raises for NaN or infinity.
    harness.restart_shard()
    stats = harness.stats
    # An unmatched reward is counted as both accepted and rejected.
    accepted_count = stats.accepted_count - stats.rejected_counts["unmatched"]
    assert accepted_count + sum(stats.rejected_counts.values()) >= 20_000
    assert 1000 < stats.accepted_count < 19_000

    csv_bytes = bytearray(CANONICAL_CSV.encode() * 3000)
    for _ in range(3000):
        csv_bytes[rng.randrange(20, len(csv_bytes))] = rng.choice(b'",\n\r\x00\xff9')
    assert len(decode_log(bytes(csv_bytes))) > 5000


@pytest.mark.parametrize("seed", range(8))
def test_the_fast_path_and_the_getter_cache_do_not_change_the_result(seed):
    rng = random.Random(seed)
    field_settings = [{}, {}, {"arm_field": "bandit"}, {"id_field": "extra.id"}][seed % 4]
    settings = Settings(**field_settings)
    base_event = {"type": "reward", "bandit": "b", "id": "r", "arm": "a", "reward": 1, "ts": 1.8e9}
    names = [*base_event, "arms", "means", "Arm", "BANDIT", "extra", "unused1", 'quo"te', "time"]
    values = [None, "", "Request", "cancel", "x" * 257, "7", 7, 2**70, 1e101, True]
    values += [["a"], {"id": 1}]

    def decode_or_reject(decoder, payload):
        try:
            return decoder.decode_json(payload, "line:", 1, b"key", 5.0)
        except RejectedEventError as error:
            return error.reason, error.detail

    reused_decoder = Decoder(settings)
    decode_or_reject(reused_decoder, json.dumps(base_event).encode())
    assert (reused_decoder._fast_decoder.decode is not None) == (not field_settings)
    for _ in range(400):
        event = {name: value for name, value in base_event.items() if rng.random() < 0.8}
        event |= {rng.choice(names): rng.choice(values) for _ in range(rng.randrange(3))}
        payload = json.dumps(event).encode()
        assert decode_or_reject(reused_decoder, payload) == decode_or_reject(
            Decoder(settings), payload
        ), payload


def test_a_spreadsheets_day_numbers_are_not_parsed_as_seconds(decode_log):
    content = "arm,reward,ts\na,1,46402.375\n"
    with pytest.raises(ServiceError, match=r"log\.csv:2: time 46402\.375 .* day number"):
        decode_log(content)
    assert decode_log(content, time_field="-") == [("a", 1, None)]
    assert decode_log("arm,reward,ts\na,1,0\na,1,46402\n") == [("a", 1, 0), ("a", 1, 46402)]


def test_a_date_without_dashes_is_not_parsed_as_seconds(decode_log):
    with pytest.raises(ServiceError, match="a date without dashes"):
        decode_log("arm,reward,ts\na,1,20270115\n")


def test_a_log_with_its_newest_events_first_fails(decode_log):
    rows = [f"a,1,{NOON_TS - index}\n" for index in range(50)]
    with pytest.raises(ServiceError, match="newest events first"):
        decode_log("".join(["arm,reward,ts\n", *rows]))
    random.Random(1).shuffle(rows)
    assert len(decode_log("".join(["arm,reward,ts\n", *rows]))) == 50


def test_an_optional_field_may_first_appear_late_in_a_file(decode_log):
    lines_without_id = '{"arm":"a","reward":1}\n' * 10_000
    assert (
        len(
            decode_log(
                lines_without_id + '{"arm":"a","reward":1,"rid":1}', "a.jsonl", id_field="rid"
            )
        )
        == 10_001
    )
    with pytest.raises(ServiceError, match="id-field is 'rid'"):
        decode_log(
            lines_without_id + '{"arm":"a","reward":1,"x":{"rid":1}}', "a.jsonl", id_field="rid"
        )


def test_the_rejection_of_a_json_array_states_the_cause(decode_log):
    [(reason, detail), *_] = decode_log(
        json.dumps([{"arm": "a", "reward": 1}], indent=1), "log.json"
    )
    assert reason == "malformed"
    assert "outside any array" in detail
