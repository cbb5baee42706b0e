"""The server's own settings, and the checks that come before it listens."""

import ipaddress
import re
import socket
import ssl
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr

from hedgerow.memory import usable_memory
from hedgerow_services.credentials import read_setting_file, read_token
from hedgerow_services.errors import ConfigurationError
from hedgerow_services.settings import Settings, Size

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://(\[[0-9a-f:]+\]|[a-z0-9_.-]+)(:[0-9]+)?")


def _memory_for_models() -> int:
    return min(2**30, usable_memory().total // 4)


class ServerSettings(Settings):
    host: str | None = None  # to listen on; unset, that of `address`
    processes: PositiveInt = 1

    token_file: Path | None = None
    predict_token: SecretStr | None = None
    predict_token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    cors_origins: str = ""  # separated by commas

    max_message: Annotated[Size, Field(ge=2**23, lt=2**31)] = 2**24  # a client's parts fit the least
    max_rows: PositiveInt = 100_000  # in one request
    max_calls: PositiveInt = 1024  # in flight in one process, open streams included
    max_import: Size = Field(default_factory=_memory_for_models)
    max_upload: Size = 2**30  # of a file that is sent to the console
    model_memory: Size = Field(default_factory=_memory_for_models)  # for the versions that are not live
    drain_seconds: NonNegativeFloat = 8
    stall_seconds: PositiveFloat = 5  # how long an HTTP caller may keep the server waiting for its bytes

    metrics_port: Annotated[int, Field(gt=0, lt=2**16)] | None = None
    metrics_host: str = "127.0.0.1"
    ready_file: Path | None = None  # made once the server is ready

    @property
    def listening_host(self) -> str:
        return self.host or self.address.rpartition(":")[0]

    @property
    def origins(self) -> list[str]:
        """`cors_origins`, each as a browser spells it."""
        listed = (origin.lower().removesuffix("/") for origin in self.cors_origins.replace(",", " ").split())
        return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin) for origin in listed]


class Endpoint(NamedTuple):
    """Where and for whom a server listens."""

    ip: str
    port: int
    token: str | None
    predict_token: str | None
    key_and_certificate: tuple[bytes, bytes] | None
    http_port: int | None = None

    @property
    def http(self) -> "Endpoint | None":
        """The same, on the HTTP port if there is one."""
        return None if self.http_port is None else self._replace(port=self.http_port)

    @property
    def url(self) -> str:
        return f"{'https' if self.key_and_certificate else 'http'}://{self.address}"

    @property
    def address(self) -> str:
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


def endpoint_of(settings: ServerSettings, port: int | None = None) -> Endpoint:
    """Raises `ConfigurationError` for one that is unusable or unsafe."""
    token = read_token(settings.token, settings.token_file, "HEDGEROW_TOKEN")
    predict_token = read_token(settings.predict_token, settings.predict_token_file, "HEDGEROW_PREDICT_TOKEN")
    if token and token == predict_token:
        raise ConfigurationError("HEDGEROW_TOKEN and HEDGEROW_PREDICT_TOKEN must differ")
    ip, port = _listening_ip(settings), settings.port if port is None else port
    if not 0 < port < 2**16:
        raise ConfigurationError("the port must be from 1 to 65535")
    if settings.http_port in (0, port):
        raise ConfigurationError("the HTTP port must be from 1 to 65535, and differ from the gRPC port")
    if not (token or predict_token or ipaddress.ip_address(ip).is_loopback):
        raise ConfigurationError(f"other machines can reach {ip}, so listening there needs a token: set HEDGEROW_TOKEN")
    for origin in settings.origins:
        if not _ORIGIN.fullmatch(origin):
            raise ConfigurationError(f"HEDGEROW_CORS_ORIGINS: {origin!r} is not an origin, such as https://example.com")
        if origin == "*" and not (token or predict_token):
            raise ConfigurationError("HEDGEROW_CORS_ORIGINS: * lets every web page in, so it needs HEDGEROW_TOKEN")
    return Endpoint(ip, port, token, predict_token, _key_and_certificate(settings), settings.http_port)


def tls_context(settings: ServerSettings) -> ssl.SSLContext:
    assert settings.tls_cert and settings.tls_key
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(settings.tls_cert.expanduser(), settings.tls_key.expanduser(), password="")
    return context


def _listening_ip(settings: ServerSettings) -> str:
    host = settings.listening_host
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigurationError(f"cannot listen on {host!r}: there is no such host") from None
    *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return str(address[0])


def _key_and_certificate(settings: ServerSettings) -> tuple[bytes, bytes] | None:
    key, certificate = settings.tls_key, settings.tls_cert
    if not (key or certificate):
        return None
    if not (key and certificate):
        raise ConfigurationError("TLS needs both HEDGEROW_TLS_CERT and HEDGEROW_TLS_KEY")
    pair = read_setting_file(key, "HEDGEROW_TLS_KEY"), read_setting_file(certificate, "HEDGEROW_TLS_CERT")
    try:  # gRPC itself would report only that it could not bind
        tls_context(settings)
    except ssl.SSLError:
        raise ConfigurationError(
            "HEDGEROW_TLS_CERT and HEDGEROW_TLS_KEY must be a PEM certificate and its unencrypted key"
        ) from None
    return pair
