"""How to reach one signal's OTLP endpoint, by the `OTEL_EXPORTER_OTLP_*` variables."""

import base64
import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from otel_tune.util.redaction import REDACTED, clean_text

HTTP, GRPC = "http/protobuf", "grpc"
STANDARD_PORTS = {HTTP: 4318, GRPC: 4317}
DEFAULT_TIMEOUT = 10.0
# The specification counts the timeout in milliseconds, and the Python SDK in seconds. Nobody
# means to wait 500 s for a request, and few mean less than 500 ms.
MILLISECONDS_FROM = 500
# Stands in for "no limit", so that one lost answer does not end export for good.
MAX_TIMEOUT = 600.0

_SIGNAL_PATH = re.compile(r"/v1/(traces|metrics|logs)$")
_GRPC_RESOLVERS = ("dns:", "unix:", "unix-abstract:", "ipv4:", "ipv6:", "xds:")
_HEADER_NAMES = {HTTP: r"[\w!#$%&'*+.^`|~-]+", GRPC: r"[\w.-]+"}


class BadSetting(Exception):
    """A variable makes export impossible. The text names it, and holds no secret."""


class Variable(NamedTuple):
    name: str
    value: str


@dataclass(frozen=True)
class Endpoint:
    signal: str
    protocol: str
    url: str = field(repr=False)
    """For gRPC, this may also be a target such as `unix:///run/otel.sock`."""
    is_secure: bool
    headers: Mapping[str, str] = field(repr=False)
    timeout: float
    compression: str | None
    certificate: str | None
    client_key: str | None
    client_certificate: str | None
    credential_provider: str | None

    def __str__(self) -> str:
        return shown_url(self.url)

    @property
    def connect_timeout(self) -> float:
        """Shorter than `timeout`, so a request that hit `timeout` is known to have been sent."""
        return self.timeout / 2

    def without_secrets(self, text: str) -> str:
        """Make a server's or a library's words fit to print. Either may quote the request."""
        parts = urlsplit(self.url)
        values = [*self.headers.values(), parts.query]
        if parts.password:
            login = unquote(f"{parts.username}:{parts.password}")
            values += [parts.password, unquote(parts.password)]
            values.append(base64.b64encode(login.encode(errors="replace")).decode())
        # A token may be quoted without the "Bearer" before it.
        secrets = {form for value in values for form in (value, value.rpartition(" ")[2]) if form}
        for secret in sorted(secrets, key=len, reverse=True):
            # A value as short as "1" is also a part of many innocent words.
            pattern = re.escape(secret) if len(secret) > 3 else rf"\b{re.escape(secret)}\b"
            text = re.sub(pattern, REDACTED, text)
        return clean_text(" ".join(text.split()), 200)


def read_endpoint(
    signal: str, protocol: str, environ: Mapping[str, str], complain: Callable[[str], None]
) -> Endpoint:
    """Raises `BadSetting` if there is no safe way to go on, and else only complains."""

    def get(setting: str) -> Variable:
        return otlp_variable(environ, signal, setting)

    certificate, client_key, client_certificate = map(
        get, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE")
    )
    address = get("ENDPOINT")
    insecure = get("INSECURE").value.lower() if protocol == GRPC else ""
    if protocol == GRPC and certificate.value and address.value and "://" not in address.value:
        insecure = insecure or "false"
    url = _url(signal, protocol, address, insecure)
    is_secure = url.startswith("https:") or (url.startswith(_GRPC_RESOLVERS) and insecure != "true")
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{'GRPC' if protocol == GRPC else 'HTTP'}"
    providers = (f"{prefix}_{signal.upper()}_CREDENTIAL_PROVIDER", f"{prefix}_CREDENTIAL_PROVIDER")
    return Endpoint(
        signal,
        protocol,
        url,
        is_secure,
        _headers(get("HEADERS"), protocol, complain),
        _timeout(get("TIMEOUT"), complain),
        _compression(get("COMPRESSION"), complain),
        _path(certificate) if is_secure else None,
        _path(client_key) if is_secure else None,
        _path(client_certificate) if is_secure else None,
        first_set(environ, *providers).value or None,
    )


def first_set(environ: Mapping[str, str], *names: str) -> Variable:
    """The first of these variables that has a value, or else the last."""
    variables = [Variable(name, _unquoted(environ.get(name, ""))) for name in names]
    return next((variable for variable in variables if variable.value), variables[-1])


def otlp_variable(environ: Mapping[str, str], signal: str, setting: str) -> Variable:
    own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}"
    return first_set(environ, own, f"OTEL_EXPORTER_OTLP_{setting}")


def is_local(url: str) -> bool:
    """Whether it names this machine, which to a proxy would be another one."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def shown_url(url: str) -> str:
    """Without the login and the query, where credentials go."""
    return clean_text(re.sub(r"(?<=://).*@", "", url.partition("?")[0]))


def _unquoted(text: str) -> str:
    """Env files and manifests pass on the quotes that a shell would have removed."""
    text = text.strip()
    quoted = re.fullmatch(r"""(["'])(?:(?!\1).)*\1""", text)
    return text[1:-1].strip() if quoted else text


def _url(signal: str, protocol: str, variable: Variable, insecure: str) -> str:
    text = variable.value or f"http://localhost:{STANDARD_PORTS[protocol]}"
    if protocol == GRPC and text.startswith(_GRPC_RESOLVERS):
        return text
    # The value is not quoted back: in a malformed URL, a password can't be told from the rest.
    problem = f"{variable.name} is not a URL such as http://localhost:{STANDARD_PORTS[protocol]}"
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        is_url = parts.hostname and parts.port != 0 and not re.search(r"[\s'\"$]", parts.hostname)
    except ValueError:
        is_url = False
    if not is_url or parts.scheme not in ("", "http", "https"):
        raise BadSetting(problem)

    scheme = parts.scheme
    if insecure and scheme != "https":
        scheme = "http" if insecure == "true" else "https"
    elif not scheme and is_local(parts.geturl()):
        scheme = "http"
    elif not scheme and protocol == GRPC:
        scheme = "https"
    elif not scheme:
        # A wrong guess would send the headers in the clear.
        raise BadSetting(f"{variable.name} must begin with http:// or https://")

    path = parts.path.rstrip("/")
    if protocol == GRPC:
        path = ""
    elif variable.name == "OTEL_EXPORTER_OTLP_ENDPOINT":
        path = f"{_SIGNAL_PATH.sub('', path)}/v1/{signal}"
    elif not _SIGNAL_PATH.search(path):
        path = parts.path
    return parts._replace(scheme=scheme, path=path).geturl()


def _headers(variable: Variable, protocol: str, complain: Callable[[str], None]) -> dict[str, str]:
    """The SDK's parser is not used, because it logs an entry that it rejects, value and all."""
    headers = {}
    for place, entry in enumerate(variable.value.split(","), 1):
        name, equals, value = _unquoted(entry).partition("=")
        name, value = unquote(name).strip().lower(), _unquoted(value)
        # With a space in it, the value was not percent-encoded.
        value = value if " " in value else unquote(value).strip()
        is_name = re.fullmatch(_HEADER_NAMES[protocol], name, re.ASCII)
        if equals and is_name and value.isascii() and value.isprintable():
            headers[name] = value
        elif entry.strip():
            complain(
                f"entry {place} of {variable.name} is not name=value in printable ASCII; "
                "using the others"
            )
    return headers


def _timeout(variable: Variable, complain: Callable[[str], None]) -> float:
    if match := re.fullmatch(r"(\d*\.?\d+|inf) *(ms|s|)", variable.value.lower()):
        number, unit = float(match[1]), match[2]
        if unit == "ms" or (not unit and number >= MILLISECONDS_FROM):
            number /= 1000
        return min(number or MAX_TIMEOUT, MAX_TIMEOUT)
    if variable.value:
        complain(
            f"{variable.name}={clean_text(variable.value)!r} is not a duration such as 10s or "
            f"500ms; using {DEFAULT_TIMEOUT:.0f}s"
        )
    return DEFAULT_TIMEOUT


def _compression(variable: Variable, complain: Callable[[str], None]) -> str | None:
    value = variable.value.lower()
    if value in ("gzip", "deflate"):
        return value
    if value not in ("", "none"):
        complain(
            f"{variable.name}={clean_text(variable.value)!r} is not one of gzip, deflate, none; "
            "using none"
        )
    return None


def _path(variable: Variable) -> str | None:
    path = os.path.expanduser(variable.value)
    if path and not os.access(path, os.R_OK):
        # The value is not quoted back, since people put the key itself there.
        raise BadSetting(f"{variable.name} is not the path of a file that can be read")
    return os.path.abspath(path) if path else None
