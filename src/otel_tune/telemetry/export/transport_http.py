"""OTLP over HTTP, with protobuf bodies."""

# requests imports these two at its first request, which would be on the export thread.
import encodings.idna  # noqa: F401
import gzip
import netrc  # noqa: F401
import time
import zlib
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from otel_tune.telemetry.export.endpoint import GRPC, STANDARD_PORTS, Endpoint, is_local, shown_url
from otel_tune.telemetry.export.transport import (
    SAYS_TOO_LARGE,
    USER_AGENT,
    Outcome,
    Reply,
    provided_credentials,
    reply_to_silence,
    reply_to_success,
)
from otel_tune.telemetry.export.wire import FORMATS

RETRYABLE = (429, 502, 503, 504)
# The other redirects turn a POST into a GET, which drops the data.
REPEATS_THE_POST = (307, 308)
MAX_REDIRECTS = 3
MAX_RESPONSE_BYTES = 65_536
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
}


class OtlpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = str(endpoint)
        self._endpoint = endpoint
        self._session = provided_credentials(endpoint, requests.Session) or requests.Session()
        self._session.headers.update({"User-Agent": USER_AGENT, **endpoint.headers})
        if certificate := endpoint.client_certificate:
            key = endpoint.client_key
            self._session.cert = (certificate, key) if key else certificate
        # For where a redirect leads: the credentials were meant for the endpoint alone.
        self._anonymous = requests.Session()

    def send(self, request: bytes) -> Reply:
        endpoint, url = self._endpoint, self._endpoint.url
        if endpoint.compression:
            request = _COMPRESSORS[endpoint.compression](request)
        for _ in range(MAX_REDIRECTS + 1):
            began = time.monotonic()
            try:
                response = self._post(url, request)
            except Exception as error:  # A credential provider's session may raise anything.
                # requests also calls a slow TLS handshake a ReadTimeout.
                waited = time.monotonic() - began >= endpoint.timeout
                if waited and isinstance(error, requests.ReadTimeout):
                    return reply_to_silence(endpoint)
                return Reply(Outcome.RETRY, f"can't be reached ({self._cause(error)})")
            with response:
                if not response.is_redirect:
                    reply = self._read(response)
                    if reply.status in (401, 403) and not self._is_endpoint(url):
                        aside = "; it had redirected the request, and credentials do not follow"
                        return reply._replace(reason=reply.reason + aside)
                    return reply
            source, url = url, urljoin(url, response.headers["Location"])
            schemes = ("https:",) if source.startswith("https:") else ("http:", "https:")
            if response.status_code not in REPEATS_THE_POST or not url.startswith(schemes):
                break
        status, target = response.status_code, endpoint.without_secrets(shown_url(url))
        return Reply(Outcome.REFUSED, f"answered {status}, a redirect to {target}", status)

    def close(self) -> None:
        self._session.close()
        self._anonymous.close()

    def _is_endpoint(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self._endpoint.url)[:2]

    def _post(self, url: str, body: bytes) -> requests.Response:
        endpoint = self._endpoint
        headers = {"Content-Type": "application/x-protobuf"}
        if endpoint.compression:
            headers["Content-Encoding"] = endpoint.compression
        session = self._session if self._is_endpoint(url) else self._anonymous
        no_proxies: dict[str, Any] = dict.fromkeys(("http", "https", "all"))
        response: requests.Response = session.post(
            url,
            data=body,
            headers=headers,
            timeout=(endpoint.connect_timeout, endpoint.timeout),
            # Given here, because REQUESTS_CA_BUNDLE would override the session's.
            verify=endpoint.certificate,
            proxies=no_proxies if is_local(url) else {},
            allow_redirects=False,
            stream=True,
        )
        return response

    def _read(self, response: requests.Response) -> Reply:
        status, body = response.status_code, _body(response)
        if 200 <= status < 300:
            return self._read_success(response, body)
        words = f"{response.reason or ''}{_explanation(response, body or b'')}"
        reason = f"answered {status} {self._endpoint.without_secrets(words)}".strip()
        if status in RETRYABLE:
            delay = _retry_after(response.headers.get("Retry-After", "").strip())
            return Reply(Outcome.RETRY, reason, status, retry_after=delay)
        if status == 413 or (status == 400 and SAYS_TOO_LARGE.search(words)):
            return Reply(Outcome.TOO_LARGE, reason, status)
        signal = self._endpoint.signal
        if status in (404, 405) and not urlsplit(self._endpoint.url).path.strip("/"):
            reason += f"; a signal's own endpoint needs the whole path, such as /v1/{signal}"
        return Reply(Outcome.REFUSED, reason, status)

    def _read_success(self, response: requests.Response, body: bytes | None) -> Reply:
        status = response.status_code
        if body is None:
            return Reply(Outcome.UNCONFIRMED, "broke off its answer", status)
        # Some backends answer with a bare word, and some in JSON.
        if body.strip().lower() in (b"", b"ok", b"accepted", b"success"):
            return Reply(Outcome.ACCEPTED)
        if _is_web_page(response, body):
            reason = "is not an OTLP endpoint: it answered with a web page"
            return Reply(Outcome.REFUSED, reason, status)
        message = FORMATS[self._endpoint.signal].response()
        try:
            if body.startswith(b"{") or "json" in response.headers.get("Content-Type", ""):
                json_format.Parse(body, message, ignore_unknown_fields=True)
            else:
                message.ParseFromString(body)
        except (DecodeError, json_format.ParseError, ValueError):
            return Reply(Outcome.UNCONFIRMED, f"answered {status}, but not in OTLP", status)
        return reply_to_success(message, self._endpoint)

    def _cause(self, error: BaseException) -> str:
        """The innermost error, which requests buries under several layers."""
        prefix = "through the proxy: " if isinstance(error, requests.exceptions.ProxyError) else ""
        while inner := error.__cause__ or error.__context__:
            error = inner
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        cause = prefix + self._endpoint.without_secrets(text)
        if urlsplit(self._endpoint.url).port == STANDARD_PORTS[GRPC]:
            cause += f"; port {STANDARD_PORTS[GRPC]} is usually for {GRPC}"
        return cause


def _body(response: requests.Response) -> bytes | None:
    """Its beginning, or None if the connection failed."""
    body = b""
    try:
        for chunk in response.iter_content(MAX_RESPONSE_BYTES):
            body += chunk
            if len(body) >= MAX_RESPONSE_BYTES:
                break
    except requests.RequestException:
        return None
    return body


def _is_web_page(response: requests.Response, body: bytes) -> bool:
    # No more than the first byte is looked at: OTLP's answer begins with a newline and a length.
    return "html" in response.headers.get("Content-Type", "").lower() or body.startswith(b"<")


def _explanation(response: requests.Response, body: bytes) -> str:
    if _is_web_page(response, body):
        return ""
    try:
        text = Status.FromString(body).message
    except DecodeError:
        text = body.decode(errors="replace").strip()
    return f": {text}" if text else ""


def _retry_after(header: str) -> float:
    """Seconds from now. The header holds either those or a date."""
    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time() if date else float(header))
    except (ValueError, OverflowError):
        return 0.0
