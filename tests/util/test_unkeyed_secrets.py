"""Secrets that sit under a harmless key."""

import pytest

from otel_tune.util.redaction import flatten_config


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (["--api-key", "hunter2", "--lr", 0.1], "[--api-key, [redacted], --lr, 0.1]"),
        ([("Authorization", "hunter2"), ("a", "b")], "[[Authorization, [redacted]], [a, b]]"),
        ("fetch --hf-token hunter2 --lr 0.1", "fetch --hf-token [redacted] --lr 0.1"),
        ("s3://AKIA:hun/ter2@bucket/data", "s3://[redacted]@bucket/data"),
    ],
)
def test_only_the_secret_is_left_out(value, recorded):
    assert flatten_config({"extra": value}) == {"extra": recorded}


@pytest.mark.parametrize(
    "text", ["http://host:8000/models/bert@v2", "run --max-tokens 5", "run --ask-password --quiet"]
)
def test_text_that_only_looks_like_one_is_kept(text):
    assert flatten_config({"extra": text}) == {"extra": text}
