"""The versions of the join's behavior.

A journal is replayed under the version that wrote it, so that the restored state agrees with the
output that was already sent. Add a version whenever the same events would produce another state.
"""

import msgspec

from stream_bandit.storage.errors import NewerFormatError


class JoinRules(msgspec.Struct, frozen=True, kw_only=True):
    # Whether every outcome's timestamp moves the watermark, and can make that outcome late.
    trusts_outcome_times: bool = False
    # Whether a new arm is rejected at the arm limit, instead of evicting another.
    limits_lifetime_arms: bool = False
    # Whether `max_open_choices` applies. Version 1 counted differently, and a replay under today's
    # count could close a choice whose reward that release accepted.
    limits_open_choices: bool = True
    # Whether a repeated request gets the recorded arm even if it conflicts with the request.
    answers_conflicting_requests: bool = False
    # Whether a reward is rejected for naming its choice's arm after that arm has left `arms`.
    rejects_removed_arms: bool = False


RULES_BY_VERSION = {
    1: JoinRules(
        trusts_outcome_times=True,
        limits_open_choices=False,
        limits_lifetime_arms=True,
        answers_conflicting_requests=True,
        rejects_removed_arms=True,
    ),
    2: JoinRules(),
}
RULES_VERSION = max(RULES_BY_VERSION)


def get_rules(version: int) -> JoinRules:
    if version not in RULES_BY_VERSION:
        raise NewerFormatError("the stored journal", version, RULES_VERSION)
    return RULES_BY_VERSION[version]
