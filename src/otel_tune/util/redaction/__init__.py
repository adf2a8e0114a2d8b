"""Make users' values fit to record: flat, small, and free of secrets.

A secret is found by the name beside it (`by_name`), and from then on by its value (`by_value`).
"""

from otel_tune.util.redaction.config import flatten_config
from otel_tune.util.redaction.learning import learn_config, learn_environment, split_addresses
from otel_tune.util.redaction.text import (
    REDACTED,
    clean_address,
    clean_end,
    clean_output,
    clean_setting,
    clean_text,
)

__all__ = [
    "REDACTED",
    "clean_address",
    "clean_end",
    "clean_output",
    "clean_setting",
    "clean_text",
    "flatten_config",
    "learn_config",
    "learn_environment",
    "split_addresses",
]
