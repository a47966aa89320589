"""Sends plain dicts through the real decoder and engine."""

import json

import msgspec

from stream_bandit.engine import Event, EventKind, RejectedEventError, Shard, checkpoint
from stream_bandit_connectors.formats.decoder import Decoder
from stream_bandit_connectors.settings import Settings


def decode_documents(documents, settings):
    decoder = Decoder(settings)
    items = []
    for line_number, document in enumerate(documents, 1):
        payload = document if isinstance(document, bytes) else json.dumps(document).encode()
        try:
            items.append(decoder.decode_json(payload, "line:", line_number, None, None))
        except RejectedEventError as error:
            items.append(error.reject_payload("line:", line_number, payload))
    return items


class Harness:
    """A shard whose records are stored in a dict."""

    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.records = {}
        self.shard = Shard(self.settings)
        self.write_checkpoint()

    @property
    def processor(self):
        """The engine's internal state."""
        return self.shard._processor

    @property
    def stats(self):
        return self.shard.get_stats()

    def get_arms(self, bandit="default"):
        return self.processor.bandits[bandit].policy.arms

    def list_pending_ids(self):
        """The bandit and id of each open choice and early outcome, sorted."""
        keys = list(self.processor.join.early_outcomes)
        for name, bandit in self.processor.bandits.items():
            keys += [(name, id_) for id_ in (bandit.pending.index_by_id if bandit.pending else ())]
        return sorted(keys)

    def dump_bandits(self):
        """The stored form of every bandit."""
        return list(checkpoint.dump_bandits(self.processor))

    def send_events(self, *documents):
        return self.process_items(decode_documents(documents, self.settings))

    def process_items(self, items):
        return msgspec.to_builtins(self.shard.process_decoded(items))

    def end_input(self):
        return self.process_items([Event(EventKind.END)])

    def write_commit(self):
        self.apply_writes(self.shard.build_commit(None))

    def write_checkpoint(self):
        for writes in self.shard.build_checkpoint():
            self.apply_writes(writes)

    def apply_writes(self, writes):
        self.records = {k: v for k, v in (self.records | dict(writes)).items() if v is not None}

    def restart_shard(self, **changed_settings):
        self.write_commit()
        self.settings = msgspec.structs.replace(self.settings, **changed_settings)
        self.shard = Shard.restore(self.records, self.settings)
        if self.shard.needs_checkpoint:
            self.write_checkpoint()


def list_rejection_reasons(outputs):
    return [output["reason"] for output in filter_outputs("rejected", outputs)]


def filter_outputs(output_type, outputs):
    return [output for output in outputs if output["type"] == output_type]
