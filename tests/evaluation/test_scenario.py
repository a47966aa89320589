import json

import pytest

from stream_bandit.evaluation import FAMILIES, Scenario, generate, parse_scenarios
from stream_bandit.evaluation.scenario import MAX_FILE_BYTES

VALID_FIELDS = {"horizon": 100, "starts": [0, 50], "means": [[0.9, 0.5], [0.1, 0.5]]}


def test_reads_one_scenario_or_several_by_name():
    delayed_fields = {**VALID_FIELDS, "about": "Late.", "rewards": "beta", "delay": 3}
    assert parse_scenarios(json.dumps(VALID_FIELDS)) == {"scenario": Scenario(**VALID_FIELDS)}
    expected = {"a": Scenario(**VALID_FIELDS), "means": Scenario(**delayed_fields)}
    assert parse_scenarios({"a": VALID_FIELDS, "means": delayed_fields}) == expected
    assert (
        parse_scenarios(
            json.dumps({"a": VALID_FIELDS, "means": delayed_fields}).encode("utf-8-sig")
        )
        == expected
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"means": [[0.9, 0.5], [0.1, 1.5]]}, r"means\[1\]\[1\] is 1.5, outside"),
        ({"means": [[0.9, 0.5], [float("nan"), 0.5]]}, r"means\[1\]\[0\] is nan"),
        ({"means": [[0.9, 0.5], [0.1]]}, r"means\[1\] has 1 arms, but means\[0\] has 2"),
        ({"means": [[0.9, "x"], [0.1, 0.5]]}, r"got `str` - at `\$.means\[0\]\[1\]`"),
        ({"means": []}, "at least one row"),
        ({"means": [[], []]}, "1 to 10,000 arms"),
        ({"starts": [0]}, "each of the 2 rows of means, but has 1"),
        ({"starts": [1, 50]}, r"starts\[0\] must be 0"),
        ({"starts": [0, 0]}, r"starts\[1\] is 0, but must lie after 0"),
        ({"starts": [0, 100]}, "before the horizon, 100"),
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 10**12}, "horizon must be at most 1,000,000,000"),
        ({"delay": -1}, "delay must be at least 0"),
        ({"delay": 10**7}, "delay must be at most"),
        ({"rewards": "normal"}, "normal"),
        ({"dealy": 3}, "unknown field `dealy`"),
    ],
)
def test_an_error_names_the_scenario_cause_and_location(fields, message):
    with pytest.raises(ValueError, match=f"in 'invalid': .*{message}"):
        parse_scenarios({"valid": VALID_FIELDS, "invalid": {**VALID_FIELDS, **fields}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"horizon": x}', r"not valid JSON.*byte 12"),
        (b'{"about": "\xff"}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "expected an object"),
        (b"{}", "expected an object"),
        (b'{"horizon": 5}', "missing required field `means`"),
    ],
    ids=range(6),
)
def test_rejects_other_documents(text, message):
    with pytest.raises(ValueError, match=message):
        parse_scenarios(text)


def test_rejects_a_file_over_the_size_limit():
    with pytest.raises(ValueError, match="at most 64 MiB"):
        parse_scenarios(bytes(MAX_FILE_BYTES + 1))


def test_a_repeated_row_is_no_change():
    assert Scenario(horizon=9, starts=[0, 3, 6], means=[[0.1], [0.1], [0.2]]).changes == [6]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_deterministic_and_varies_with_the_seed(family):
    scenarios = [generate(family, seed) for seed in range(20)]
    assert generate(family, 7) == scenarios[7]
    assert len({scenario.n_arms for scenario in scenarios}) > 2
    assert all(bool(scenario.changes) == (family != "steady") for scenario in scenarios)


def test_an_unknown_family_error_lists_the_valid_names():
    with pytest.raises(ValueError, match="the families are abrupt, "):
        generate("nope", 0)
