"""Every setting of the service, defined once for flags, the environment and TOML."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_bandit.engine import EngineSettings

NonEmptyStr = Annotated[str, Meta(min_length=1)]


class Settings(EngineSettings, kw_only=True, frozen=True):
    # Files
    input: Annotated[
        NonEmptyStr | None,
        Meta(description="A JSON Lines or CSV file, plain or gzip; - is standard input."),
    ] = None
    output: Annotated[
        NonEmptyStr | None,
        Meta(description="A JSON Lines file to write instead of standard output."),
    ] = None
    state: Annotated[
        NonEmptyStr | None, Meta(description="A directory that stores state between runs.")
    ] = None

    # Fields
    arm_field: Annotated[
        NonEmptyStr, Meta(description="The field that holds the arm; a.b is a nested field.")
    ] = "arm"
    reward_field: Annotated[
        NonEmptyStr, Meta(description="The field that holds the reward value.")
    ] = "reward"
    bandit_field: Annotated[
        NonEmptyStr, Meta(description="The field that holds the bandit's name.")
    ] = "bandit"
    id_field: Annotated[
        NonEmptyStr, Meta(description="The field that joins a reward to its request.")
    ] = "id"
    time_field: Annotated[
        NonEmptyStr, Meta(description="The field that holds the event's time.")
    ] = "ts"
    type_field: Annotated[
        NonEmptyStr, Meta(description="The field that holds the type: reward, request or cancel.")
    ] = "type"
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        Meta(description="The order of day and month in a date like 01/02/2027."),
    ] = None
    decimal_comma: Annotated[bool, Meta(description="Parse 1,234 as 1.234.")] = False

    # Kafka
    bootstrap_servers: Annotated[
        tuple[NonEmptyStr, ...], Meta(description="Kafka brokers, as HOST:PORT,...")
    ] = ()
    topic: Annotated[
        tuple[NonEmptyStr, ...],
        Meta(description="The input topics. Output topics are named after the first."),
    ] = ()
    group: Annotated[
        NonEmptyStr | None, Meta(description="The consumer group. Defaults to stream-bandit.TOPIC.")
    ] = None
    choices_topic: Annotated[
        NonEmptyStr | None, Meta(description="The topic for choices. Defaults to TOPIC.choices.")
    ] = None
    changes_topic: Annotated[
        NonEmptyStr | None, Meta(description="The topic for changes. Defaults to TOPIC.changes.")
    ] = None
    rejected_topic: Annotated[
        NonEmptyStr | None,
        Meta(description="The topic for rejections. Defaults to TOPIC.rejected."),
    ] = None
    ignore_key: Annotated[
        bool, Meta(description="Do not take the bandit from the record's key.")
    ] = False
    driver: Annotated[
        Literal["kafka-python", "confluent"],
        Meta(description="The Kafka client. confluent is faster."),
    ] = "kafka-python"
    worker_id: Annotated[
        Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,100}$")] | None,
        Meta(description="A unique id for this worker, stable across restarts."),
    ] = None
    commit_interval: Annotated[
        float, Meta(ge=0.001, le=5, description="Seconds between transactions.")
    ] = 0.1
    session_timeout: Annotated[
        float,
        Meta(ge=1, le=300, description="Seconds until an unresponsive worker loses its shards."),
    ] = 10.0
    stall_timeout: Annotated[
        float, Meta(ge=5, le=86_400, description="Seconds without progress until a worker exits.")
    ] = 300.0
    connect_timeout: Annotated[
        float, Meta(ge=1, le=3600, description="Seconds to wait for a broker at start.")
    ] = 10.0
    security_protocol: Annotated[
        Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"],
        Meta(description="The protocol for broker connections."),
    ] = "plaintext"
    ssl_cafile: Annotated[
        NonEmptyStr | None, Meta(description="The PEM file of trusted certificate authorities.")
    ] = None
    ssl_certfile: Annotated[
        NonEmptyStr | None, Meta(description="This client's PEM certificate.")
    ] = None
    ssl_keyfile: Annotated[
        NonEmptyStr | None, Meta(description="This client's PEM private key.")
    ] = None
    sasl_mechanism: Annotated[
        Literal["plain", "scram-sha-256", "scram-sha-512"],
        Meta(description="The SASL authentication mechanism."),
    ] = "plain"
    sasl_username: Annotated[NonEmptyStr | None, Meta(description="The SASL user.")] = None
    sasl_password: Annotated[
        NonEmptyStr | None, Meta(description="The SASL password. It has no flag.")
    ] = None

    # Monitoring
    port: Annotated[
        Annotated[int, Meta(ge=0, le=65535)] | None,
        Meta(description="The port of the page and /metrics; 0 picks one. Default on Kafka: 9464."),
    ] = None
    host: Annotated[NonEmptyStr, Meta(description="The address that HTTP binds to.")] = "127.0.0.1"
    max_series: Annotated[
        int,
        Meta(gt=0, description="The limit on bandit and arm pairs with labelled metrics."),
    ] = 500

    def __repr__(self) -> str:
        return "Settings(...)"  # The default repr would expose `sasl_password`.


# These have no flag, because any user of the machine can read a process's command line.
SECRET_SETTINGS = frozenset({"sasl_password"})
FIELD_SETTINGS = (
    *("arm_field", "reward_field", "bandit_field", "id_field", "time_field", "type_field"),
    *("date_order", "decimal_comma"),
)
CONNECTION_SETTINGS = (
    *("bootstrap_servers", "topic", "group", "driver", "connect_timeout", "security_protocol"),
    *("ssl_cafile", "ssl_certfile", "ssl_keyfile", "sasl_mechanism", "sasl_username"),
)
