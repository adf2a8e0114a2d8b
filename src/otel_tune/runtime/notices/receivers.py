"""Deliver one notice to one address. Nothing here ever shows the address, which is a secret."""

import contextvars
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import requests

from otel_tune.runtime.notices.notice import Notice
from otel_tune.telemetry.export.endpoint import is_local
from otel_tune.telemetry.export.transport import USER_AGENT

# Seconds to connect, and then to be answered.
TIMEOUT = (5.0, 10.0)
# These log the addresses that they use.
_TALKATIVE = ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry")
_is_ours = contextvars.ContextVar("is_ours", default=False)


class Problem(NamedTuple):
    reason: str
    may_retry: bool = False
    """The notice has not arrived, and another try may help."""


Send = Callable[[Notice], Problem | None]


class UnusableAddressError(Exception):
    """Its text completes "The address..."."""


def open_receiver(address: str) -> Send:
    """On the user's thread, since it may import. What it returns blocks, on any thread."""
    if "://" not in address:
        raise UnusableAddressError("has no scheme, such as https://")
    for name in _TALKATIVE:
        logging.getLogger(name).addFilter(_is_not_ours)
    is_web = address.lower().startswith(("http://", "https://"))
    send = _privately(_webhook if is_web else _apprise, address)
    return lambda notice: _privately(send, notice)


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not _is_ours.get()


def _privately(function: Callable[[Any], Any], argument: object) -> Any:
    """Keep the address out of the script's own logs and traces."""
    # Only a run that has an address pays for loading the SDK.
    from otel_tune.telemetry.sdk.compat import suppress_instrumentation

    def call() -> Any:
        _is_ours.set(True)
        suppress_instrumentation()
        return function(argument)

    return contextvars.Context().run(call)


def _webhook(address: str) -> Send:
    try:
        requests.Request("POST", address).prepare()
        proxies: dict[str, Any] = dict.fromkeys(
            ("http", "https", "all") if is_local(address) else ()
        )
    except ValueError:
        raise UnusableAddressError("is not a valid URL") from None

    def send(notice: Notice) -> Problem | None:
        try:
            with requests.post(
                address,
                json=notice.as_json(),
                headers={"User-Agent": USER_AGENT},
                timeout=TIMEOUT,
                proxies=proxies,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
        except requests.ReadTimeout:
            return Problem(f"gave no answer in {TIMEOUT[1]:.0f} s")
        except requests.exceptions.SSLError:
            return Problem("can't be reached securely (its certificate or TLS failed)", True)
        except (OSError, ValueError) as error:
            return Problem(f"can't be reached ({type(error).__name__})", True)
        if 200 <= status < 300:
            return None
        return Problem(f"answered {status}", status == 429 or status >= 500)

    return send


def _apprise(address: str) -> Send:
    try:
        import apprise
    except ImportError:
        raise UnusableAddressError('needs Apprise: pip install "otel-tune[apprise]"') from None
    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    if not service.add(address):
        raise UnusableAddressError("is not one that Apprise knows")

    def send(notice: Notice) -> Problem | None:
        is_sent = service.notify(notice.as_plain_text(), body_format=apprise.NotifyFormat.TEXT)
        return None if is_sent else Problem("was not reached by Apprise, or refused the notice")

    return send
