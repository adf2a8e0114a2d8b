import json

import numpy
import pytest

from otel_tune.util.redaction import REDACTED, clean_text, flatten_config
from otel_tune.util.redaction.config import MAX_KEYS


def test_nested_keys_are_joined_as_tune_joins_them():
    config = {"lr": 0.1, "loader": {"workers": 2, 3: None, "empty": {}}, "layers": [64, (1, "a")]}
    assert flatten_config(config) == {
        "lr": 0.1,
        "loader/workers": 2,
        "loader/3": None,
        "loader/empty": "<dict>",
        "layers": "[64, [1, a]]",
    }


def test_awkward_values_become_small_plain_ones_without_running_their_code():
    class Hostile:
        def __repr__(self):
            raise AssertionError

        __str__ = __repr__

    circle = {}
    circle["again"] = circle
    flat = flatten_config(
        {
            "f32": numpy.float32(0.5),
            "i64": numpy.int64(3),
            "array": numpy.zeros(10**6),
            "nan": float("nan"),
            "huge": 10**5000,
            "text": "x\ud800" * 10**6,
            "object": Hostile(),
            Hostile(): 1,
            "circle": circle,
        }
    )
    assert (flat["f32"], flat["i64"], flat["nan"], flat["object"]) == (0.5, 3, "nan", "<Hostile>")
    assert len(json.dumps(flat, allow_nan=False, ensure_ascii=False).encode()) < 1000


def test_a_config_with_very_many_keys_says_that_it_was_cut():
    flat = flatten_config(dict.fromkeys(range(10_000), 0))
    assert (len(flat), flat["…"]) == (MAX_KEYS + 1, "more keys were left out")


@pytest.mark.parametrize(
    "key", ["password", "HF_TOKEN", "apiKey", "aws_secret_access_key", "db.pwd", "credentials"]
)
def test_whatever_is_under_a_secret_looking_key_is_left_out(key):
    assert flatten_config({"a": {key: {"inner": "hunter2"}}}) == {f"a/{key}": REDACTED}


@pytest.mark.parametrize("key", ["max_tokens", "tokenizer", "sort_key", "author", "keys"])
def test_keys_that_only_sound_secret_stay_searchable(key):
    assert flatten_config({key: "value"}) == {key: "value"}


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://user:hunter2@db/studies",
        "https://bucket/data?X-Amz-Signature=hunter2&x=1",
        "failed with {'api_key': 'hunter2'}",
        "Authorization: Bearer hunter2",
        "x" * 240 + "://me:hunter2hunter2hunter2@host",
        "can't reach me:hunter2@host:5432",
        'token = "hunter2"',
        'token: Optional[str] = "hunter2"',
        "password  = f'two words hunter2'",
        'os.environ["HF_TOKEN"] = b"hunter2"',
        'if token == "hunter2":',
        'get(url, auth=("me", "hunter2"))',
        "Command '['curl', '-H', 'X-Auth: hunter2']' failed",
        "['curl', '-u', 'me:hunter2']",
        "['fetch', '--api-key', 'hunter2']",
        '{"X-Api-Key": "hunter2"}',
        r'"{\"password\": \"a hunter2\"}"',
        "sent Bearer hunter2hunter2",
        "refresh_token=1//hunter2",
        "password=hunter2(",
    ],
)
def test_credentials_inside_text_are_left_out(text):
    assert "hunter2" not in clean_text(text)
    assert clean_text(clean_text(text)) == clean_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "token = batches.get()",
        'login(token=config["hf"])',
        "NoCredentialsError: Unable to locate credentials",
        "generate(max_token=128, pad_token='<pad>')",
        "no such file: /results/max_token=128/train_0_max_token=64_2025/model.pt",
        "abfs://container@account.dfs.core.windows.net/results",
        "can't pull ray:2.61@sha256:0123abcd",
        "best by val:recall@10",
        "Basic usage is described elsewhere",
    ],
)
def test_code_errors_and_paths_that_only_sound_secret_are_kept(text):
    assert clean_text(text) == text


def test_a_models_tokens_are_hyperparameters():
    config = {"max_token": 128, "pad_token": "<pad>", "mask_token": "[MASK]"}
    assert flatten_config(config) == config
