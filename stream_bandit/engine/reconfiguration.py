"""Carries a processor's state over to settings that changed between runs."""

import itertools

from stream_bandit.engine import checkpoint
from stream_bandit.engine.processor import Processor
from stream_bandit.engine.settings import EngineSettings
from stream_bandit.storage.errors import StateError


def reconfigure_processor(processor: Processor, settings: EngineSettings) -> Processor:
    """Return a processor with the same state and new `settings`. Do not reuse `processor`."""
    _clip_early_rewards(processor, settings)
    new_processor = checkpoint.load_header(checkpoint.dump_header(processor), settings)
    chunks = itertools.chain[checkpoint.Chunk](
        checkpoint.dump_bandits(processor),
        checkpoint.dump_finished_ids(processor),
        checkpoint.dump_early_outcomes(processor),
    )
    try:
        for chunk in chunks:
            checkpoint.load_chunk(new_processor, chunk)
    except StateError as error:
        raise StateError(
            f"{error}. What was learned cannot carry over: go back to the earlier setting "
            "(a [bandits.NAME] table can keep it for one bandit), or start from empty state with a "
            "new --state directory or --group."
        ) from None
    checkpoint.finish_loading(new_processor)
    return new_processor


def _clip_early_rewards(processor: Processor, settings: EngineSettings) -> None:
    """Clip those that were accepted under `clip`. Their requests will validate them again."""
    for early in processor.join.early_outcomes.values():
        event = early.event
        old = processor.settings.get_bandit_settings(event.bandit)
        new = settings.get_bandit_settings(event.bandit)
        if event.reward is not None and old.clip and old.reward_range == new.reward_range:
            low, high = old.reward_range or (event.reward, event.reward)
            event.reward = min(max(event.reward, low), high)
