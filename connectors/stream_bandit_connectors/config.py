"""Builds `Settings` from flags, the environment and a TOML file, in that order of precedence.

An `origin` parameter names the flag, variable or TOML table of a value, for error messages.
"""

import difflib
import logging
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
from msgspec import inspect

from stream_bandit.engine import BanditSettings
from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.settings import SECRET_SETTINGS, Settings

ENVIRONMENT_PREFIX = "STREAM_BANDIT_"
logger = logging.getLogger(__name__)

type SettingValues = dict[str, Any]  # By the name of the field of `Settings`.


class SettingSpec(NamedTuple):
    name: str
    annotation: Any
    value_type: inspect.Type  # For an optional setting, the type other than None.
    default: Any
    description: str


def _build_setting_specs() -> dict[str, SettingSpec]:
    """Return a spec for each field of `Settings` that is annotated with a description."""
    specs = {}
    for field in msgspec.structs.fields(Settings):
        type_info = inspect.type_info(field.type)
        if isinstance(type_info, inspect.Metadata):
            value_type = type_info.type
            if isinstance(value_type, inspect.UnionType):
                value_type = value_type.types[0]
            specs[field.name] = SettingSpec(
                name=field.name,
                annotation=field.type,
                value_type=value_type,
                default=None if field.default is msgspec.NODEFAULT else field.default,
                description=(type_info.extra_json_schema or {})["description"],
            )
    return specs


SETTING_SPECS = _build_setting_specs()


def add_setting_options[Command: Callable[..., Any]](
    names: Iterable[str] = SETTING_SPECS,
) -> Callable[[Command], Command]:
    """Add `--config` to a click command, and a flag for each of `names` that is not a secret."""

    def add_options(command: Command) -> Command:
        for name in reversed([name for name in names if name not in SECRET_SETTINGS]):
            command = _build_option(SETTING_SPECS[name])(command)
        return click.option(
            "--config",
            metavar="FILE",
            envvar=f"{ENVIRONMENT_PREFIX}CONFIG",
            help="A TOML file of these settings.",
        )(command)

    return add_options


def load_settings(flags: Mapping[str, Any]) -> Settings:
    """Merge `flags`, from `add_setting_options`, with the environment and the config file."""
    values, overrides_by_bandit = _read_toml(flags["config"]) if flags.get("config") else ({}, {})
    values |= _read_environment()
    values |= _read_flags(flags)
    shared_values = {
        name: values[name] for name in BanditSettings.__struct_fields__ if name in values
    }
    bandits = {
        bandit_name: _build_bandit_settings(shared_values, overrides)
        for bandit_name, overrides in overrides_by_bandit.items()
    }
    return Settings(**values, bandits=bandits)


def convert_setting(name: str, value: Any, origin: str) -> Any:
    """Convert `value` to the type of the setting `name`, or raise ServiceError."""
    spec = SETTING_SPECS[name]
    try:
        return msgspec.convert(_normalize_value(spec, value), spec.annotation, strict=False)
    except msgspec.ValidationError as error:
        value_text = "the value" if name in SECRET_SETTINGS else repr(value)
        message = f"{origin}: {value_text} is invalid ({error}). {spec.description}"
        if isinstance(spec.value_type, inspect.LiteralType):
            message += f" Use {' or '.join(map(str, spec.value_type.values))}."
        raise ServiceError(message) from None


def _build_bandit_settings(
    shared_values: SettingValues, overrides: SettingValues
) -> BanditSettings:
    values = shared_values | overrides
    if values.get("policy", "adswitch") != shared_values.get("policy", "adswitch"):
        # The shared parameters belong to the shared policy, so they are not inherited.
        values["parameters"] = overrides.get("parameters", {})
    return BanditSettings(**values)


def _build_option[Command: Callable[..., Any]](spec: SettingSpec) -> Callable[[Command], Command]:
    flag_name = spec.name.replace("_", "-")
    value_type = spec.value_type
    help_text = spec.description
    if isinstance(value_type, inspect.BoolType):
        return click.option(f"--{flag_name}/--no-{flag_name}", default=None, help=help_text)
    if spec.default not in (None, ()):
        help_text += f"  [default: {_format_default(spec.default)}]"
    if isinstance(value_type, inspect.LiteralType):
        metavar = f"[{'|'.join(map(str, value_type.values))}]"
    elif isinstance(value_type, inspect.IntType | inspect.FloatType):
        metavar = "NUMBER"
    else:
        metavar = "TEXT"
    is_repeatable = isinstance(value_type, inspect.VarTupleType | inspect.DictType)
    return click.option(f"--{flag_name}", metavar=metavar, multiple=is_repeatable, help=help_text)


def _format_default(default: Any) -> str:
    parts = default if isinstance(default, tuple) else [default]
    return ":".join(f"{part:g}" if isinstance(part, float) else str(part) for part in parts)


def _read_flags(flags: Mapping[str, Any]) -> SettingValues:
    values = {}
    for name, value in flags.items():
        if name in SETTING_SPECS and value not in (None, ()):
            text = ",".join(value) if isinstance(value, tuple) else value
            values[name] = convert_setting(name, text, f"--{name.replace('_', '-')}")
    return values


def _read_environment() -> SettingValues:
    values = {}
    for variable, text in os.environ.items():
        name = variable.removeprefix(ENVIRONMENT_PREFIX).lower()
        if not variable.startswith(ENVIRONMENT_PREFIX) or name == "config" or not text:
            continue
        if name in SETTING_SPECS:
            values[name] = convert_setting(name, text, variable)
        else:
            logger.warning(
                "%s is ignored: %s", variable, _describe_unknown_setting(name, SETTING_SPECS)
            )
    return values


def _read_toml(path: str) -> tuple[SettingValues, dict[str, SettingValues]]:
    """Return the top-level values, and the values of each [bandits.NAME] table."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ServiceError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ServiceError(f"cannot read {path}: {error}") from None
    overrides_by_bandit = {}
    for key in [key for key in document if key.lower() == "bandits"]:
        tables = document.pop(key)
        if not isinstance(tables, dict) or not all(
            isinstance(table, dict) for table in tables.values()
        ):
            raise ServiceError(f"{path}: write each bandit's settings under [bandits.NAME]")
        for bandit_name, table in tables.items():
            overrides_by_bandit[bandit_name] = _read_table(
                table, BanditSettings.__struct_fields__, f"{path}, [bandits.{bandit_name}]"
            )
    return _read_table(document, list(SETTING_SPECS), path), overrides_by_bandit


def _read_table(table: dict[str, Any], valid_names: Iterable[str], origin: str) -> SettingValues:
    values = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in valid_names:
            raise ServiceError(f"{origin}: {_describe_unknown_setting(key, valid_names)}")
        if name in values:
            raise ServiceError(f"{origin}: {name} is set twice")
        values[name] = convert_setting(name, value, f"{origin}: {key}")
    return values


def _describe_unknown_setting(name: str, valid_names: Iterable[str]) -> str:
    close_matches = difflib.get_close_matches(name.lower(), list(valid_names), n=1)
    hint = f" Did you mean {close_matches[0]}?" if close_matches else ""
    return f"there is no setting {name!r}.{hint} The settings are {', '.join(valid_names)}."


def _normalize_value(spec: SettingSpec, value: Any) -> Any:
    """Parse a string such as "a,b", "0:1" or "x=1" into the list or table that TOML would give."""
    value_type = spec.value_type
    if isinstance(value_type, inspect.VarTupleType):
        items = value.split(",") if isinstance(value, str) else value
        if isinstance(items, list):
            return [str(item).strip() if type(item) in (int, str) else item for item in items]
    if not isinstance(value, str):
        return value
    if spec.name == "reward_range" and value.strip().lower() == "auto":
        return None
    if isinstance(value_type, inspect.TupleType):
        return [_try_parse_number(part) for part in value.split(":")]
    if isinstance(value_type, inspect.DictType):
        pairs = (pair.partition("=") for pair in value.split(","))
        return {key.strip().replace("-", "_"): _try_parse_number(text) for key, _, text in pairs}
    if isinstance(value_type, inspect.FloatType):
        return _try_parse_number(value)
    is_case_insensitive = isinstance(value_type, inspect.LiteralType) or spec.name == "policy"
    return value.lower() if is_case_insensitive else value


def _try_parse_number(text: str) -> float | str:
    """Return `text` unchanged if it is not a number.

    Unlike msgspec, this accepts ".5" and converts "1e6" to an int.
    """
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
