"""Which values are learnt as secrets, and what knowing them costs."""

import argparse
import base64
import dataclasses
import hashlib
import typing
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import pytest
from msgspec.structs import replace

from otel_tune.model import events as e
from otel_tune.util.guard import report_fault, warn_once
from otel_tune.util.redaction import (
    REDACTED,
    clean_address,
    clean_end,
    clean_text,
    learn_config,
    learn_environment,
)
from otel_tune.util.redaction.by_value import MAX_CHARACTERS, KnownSecrets
from otel_tune.util.redaction.events import WITHOUT_TEXT, redact_event
from tests.support.secrets import forget_secrets

SECRET = "Zq9-planted-7f3a91c2"


@pytest.fixture(autouse=True)
def _afresh():
    forget_secrets()
    yield
    forget_secrets()


def key(number):
    return "sk-proj-" + hashlib.sha1(b"%d" % number).hexdigest()


@dataclasses.dataclass
class Login:
    password: str


@pytest.mark.parametrize(
    "config",
    [
        {"api_token": SECRET.encode()},
        {"credentials": {"hub": [{"value": SECRET}]}},
        {"command": ["fetch", "--api-key", SECRET]},
        {"command": ["curl", "-u", f"me:{SECRET}"]},
        {"command": f"fetch --hf-token={SECRET} --lr 0.1"},
        {"headers": [("Authorization", f"Bearer {SECRET}")]},
        {"auth": "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()},
        {"dsn": f"postgresql://me:{SECRET.replace('-', '%2D')}@db/studies"},
        {"data": f"https://bucket/data?sig={SECRET}&x=1"},
        {"webhook_secret": f"https://chat.test/hooks/{SECRET}"},
        dict.fromkeys(range(1000), 0) | {"password": SECRET},
        {"rows": [[0.0] * 1000] * 1000, "hub": {"password": SECRET}},
        {"args": argparse.Namespace(token=SECRET)},
        {"login": Login(SECRET)},
    ],
    ids=range(14),
)
def test_a_secret_is_learnt_wherever_a_config_has_it(config):
    learn_config(config)
    assert clean_text(f"refused {SECRET}.") == f"refused {REDACTED}."


@pytest.mark.parametrize(
    "environ",
    [
        {"HF_TOKEN": SECRET + "\n"},
        {"OPENAI_KEY": SECRET},
        {"https_proxy": f"me:{SECRET}@proxy:3128"},
        {"OTEL_EXPORTER_OTLP_HEADERS": f"a=b,x-honeycomb-team={SECRET}"},
        {"OTEL_EXPORTER_OTLP_LOGS_HEADERS": f"Authorization=Bearer%20{SECRET}"},
        {"RAY_JOB_CONFIG_JSON_ENV_VAR": f'{{"env_vars": {{"WANDB_API_KEY": "{SECRET}"}}}}'},
    ],
)
def test_a_secret_is_learnt_from_the_environment(environ):
    learn_environment(environ)
    assert clean_text(f"refused {SECRET}.") == f"refused {REDACTED}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_token", "128000"),
        ("eos_token", "<|endoftext|>"),
        ("auth", "none"),
        ("auth", "kerberos"),
        ("password", "password"),
        ("credentials", "service_account"),
        ("secret_name", "cifar-10"),
        ("api_key_env", "OPENAI_API_KEY_2"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/keys/project-1.json"),
        ("PWD", "/home/me/project1"),
        ("dsn", "postgresql://db.internal:5432/studies"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-scope-orgid=team-42"),
    ],
)
def test_an_ordinary_value_under_a_secret_looking_name_stays_readable_elsewhere(name, value):
    learn_config({name: value})
    learn_environment({name: value})
    assert clean_text(f"found {value} here") == f"found {value} here"


def test_learning_ends_on_a_circle_and_runs_none_of_the_users_code():
    class Hostile:
        def __getattribute__(self, name):
            raise AssertionError

    circle = {"password": [Hostile(), SECRET], Hostile(): 1}
    circle["again"] = circle
    learn_config(circle)
    assert clean_text(SECRET) == REDACTED


def test_no_cut_leaves_a_part_of_a_secret():
    learn_config({"password": SECRET})
    for limit in range(1, 40):
        assert set(clean_text(f"........{SECRET}........", limit)) <= set(f".…{REDACTED}")
        assert set(clean_end(f"........{SECRET}........", limit)) <= set(f".{REDACTED}")


def test_a_long_part_of_a_secret_is_hidden_and_its_vendors_prefix_is_not():
    learn_config({"api_key": key(1)})
    assert (
        clean_text(f"{key(1)[5:21]}... is no sk-proj- key") == f"{REDACTED}... is no sk-proj- key"
    )


def test_the_oldest_secrets_are_forgotten_at_the_bound_while_threads_search():
    known = KnownSecrets()

    def add_and_find(number):
        known.add(SECRET)
        known.add(key(number))
        return bool(list(known.find(f"refused {SECRET}")))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add_and_find, range(1500)))
    assert MAX_CHARACTERS / 2 < known.characters <= MAX_CHARACTERS
    assert (bool(list(known.find(key(0)))), bool(list(known.find(key(1499))))) == (False, True)


def test_an_address_loses_only_its_credentials():
    assert clean_address("/results/max_token=128/token=a") == "/results/max_token=128/token=a"
    assert (
        clean_address("s3://AKIA:hun/ter2@bucket/token=a?secret_key=hunter2")
        == f"s3://{REDACTED}@bucket/token=a?secret_key={REDACTED}"
    )


def test_what_ties_events_together_survives_a_password_that_is_part_of_it():
    learn_config({"password": "3f2a1_00004"})
    added = e.TrialAdded(1.0, 0, "3f2a1_00004", {"after": "3f2a1_00004"})
    assert redact_event(added) == replace(added, config={"after": REDACTED})


def test_the_events_that_skip_the_gate_have_no_place_for_text():
    def leaves(shape):
        is_record = hasattr(shape, "__match_args__")
        parts = typing.get_type_hints(shape).values() if is_record else typing.get_args(shape)
        return {leaf for part in parts for leaf in leaves(part)} or {shape}

    for leaf in set().union(*map(leaves, WITHOUT_TEXT)) - {...}:
        assert issubclass(leaf, int | float | Enum | None)


def test_our_own_messages_hold_no_secret(monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    monkeypatch.delenv("OTEL_TUNE_STRICT")
    monkeypatch.setattr("otel_tune.util.guard._said", set())
    warn_once(f"can't reach me:pw@host with {SECRET}")
    report_fault("testing", KeyError(f"{SECRET} password=pw"))
    first, second = capsys.readouterr().err.splitlines()
    assert first == f"otel-tune: can't reach {REDACTED}@host with {REDACTED}"
    assert f"'{REDACTED} password={REDACTED}'" in second


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PWD", "/home/someone/c++/lr=0.1 (copy)"),
        ("CREDENTIALS", "/home/someone/c++/account.json"),
        ("METRIC_KEY", "eval/accuracy"),
        ("S3_KEY", "datasets/2024/imagenet/train.tar"),
    ],
)
def test_a_path_or_name_in_a_variable_that_sounds_secret_stays_readable(variable, value):
    learn_environment({variable: value})
    assert clean_text(f"no {value}") == f"no {value}"


@pytest.mark.parametrize(
    ("config", "secret"),
    [
        ({"password": 8472910365}, "8472910365"),
        ({"secret_url": "https://chat.test/hook?code=AbC123xyz987"}, "AbC123xyz987"),
        ({"secret_url": "https://chat.test/hook/AbCdEfGhIjKlMnOpQrStUv"}, "AbCdEfGhIjKlMnOpQrStUv"),
    ],
)
def test_digits_and_the_keys_in_addresses_are_learnt(config, secret):
    learn_config(config)
    assert clean_text(f"login failed for {secret}") == f"login failed for {REDACTED}"


def test_a_password_that_is_one_of_our_words_leaves_an_alerts_evidence_usable():
    learn_environment({"POSTGRES_PASSWORD": "training"})
    details = {"phase": "training", "message": "training"}
    alert = e.Alerted(1.0, "k", e.Kind.TRIAL_STALLED, e.Severity.WARNING, (), "", "")
    redacted = redact_event(replace(alert, details=details))
    assert redacted.details == {"phase": "training", "message": REDACTED}
