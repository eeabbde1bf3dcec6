"""Opens connections to a URL, directly or through a proxy, with the configured certificates."""

import os
import re
import socket
import ssl
import threading
from base64 import b64encode
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt

_CONNECT_SECONDS = 5
# Long enough to try a host's second address. It also limits the resolver, which has no timeout.
_OPEN_SECONDS = 2 * _CONNECT_SECONDS

_HOST = re.compile(r"[\w.:%-]+")
_PORTS = {"http": 80, "https": 443}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


class Connector:
    """Opens connections for one URL, and holds the request target and headers that they need."""

    def __init__(self, url: str, ca_bundle: str | Path | None) -> None:
        self._url = _split_url(url, "llm.api_base")
        if self._url.username is not None:
            raise Fault(
                catalog.CONFIG_INVALID,
                "llm.api_base must not hold credentials. Name the key in llm.api_key_env.",
            )
        self._ca_bundle = ca_bundle
        self._proxy = _proxy_for(self._url)
        self.name = self._url._replace(query="", fragment="").geturl()
        """The URL without its query, which may hold a secret."""
        path = self._url._replace(scheme="", netloc="", fragment="").geturl()
        self.target = quote(path, safe="%/?&=:@+,;")
        self.headers: dict[str, str] = {}
        if self._proxy and self._url.scheme == "http":
            self.target = f"http://{self._url.netloc}{self.target}"
            self.headers = _proxy_headers(self._proxy)

    def open(self, halt: Halt) -> HTTPConnection:
        """Return a new connection, or raise a `Fault` if the host cannot be reached.

        It connects on a thread of its own, since a name look-up cannot be interrupted.
        """
        connection = self._new_connection()
        errors: list[Exception] = []
        done = threading.Event()

        def connect() -> None:
            try:
                connection.connect()
            except (OSError, HTTPException, UnicodeError) as error:
                connection.close()
                errors.append(error)
            done.set()

        with halt.waking(done.set):
            threading.Thread(target=connect, daemon=True).start()
            in_time = done.wait(_OPEN_SECONDS)
        halt.check()
        if errors or not in_time:
            raise self._unreachable_fault(errors[0] if errors else TimeoutError())
        return connection

    def _new_connection(self) -> HTTPConnection:
        host, port = _address(self._proxy or self._url)
        if self._url.scheme == "http":
            return HTTPConnection(host, port, timeout=_CONNECT_SECONDS)
        connection = HTTPSConnection(
            host, port, timeout=_CONNECT_SECONDS, context=self._tls_context
        )
        if self._proxy:
            connection.set_tunnel(*_address(self._url), headers=_proxy_headers(self._proxy))
        return connection

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()  # OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR.
        bundles = {
            "REQUESTS_CA_BUNDLE": os.environ.get("REQUESTS_CA_BUNDLE"),
            "llm.ca_bundle": self._ca_bundle,
        }
        for source, path in bundles.items():
            try:
                if path and os.path.isdir(path):
                    context.load_verify_locations(capath=path)
                elif path:
                    context.load_verify_locations(path)
            except OSError as error:
                evidence = f"{source}: cannot load certificates from {path}: {error.strerror}"
                raise Fault(catalog.CONFIG_INVALID, evidence) from error
        return context

    def _unreachable_fault(self, error: Exception) -> Fault:
        match error:
            case ConnectionRefusedError():
                cause = "Connection refused"
            case socket.gaierror() | UnicodeError():
                cause = "Could not resolve host"
            case ssl.SSLCertVerificationError():
                cause = f"The server's certificate is not trusted ({error.verify_message})"
            case TimeoutError():
                cause = "Connection timeout"
            case _:
                cause = f"Could not connect ({error})"
        by = " by the proxy {}:{}".format(*_address(self._proxy)) if self._proxy else ""
        return Fault(catalog.PROVIDER_UNREACHABLE, f"{cause}: {self.name}{by}")


def _split_url(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.port != 0 and _HOST.fullmatch(parts.hostname or ""):
            return parts
    except ValueError:
        pass  # Reported below, without the URL, which may hold a password.
    raise Fault(catalog.CONFIG_INVALID, f"{source} must be a URL such as http://HOST:PORT")


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or _PORTS[url.scheme]


def _proxy_for(url: SplitResult) -> SplitResult | None:
    if not any(os.getenv(name) or os.getenv(name.upper()) for name in _PROXY_VARIABLES):
        return None
    import urllib.request

    proxies = urllib.request.getproxies_environment()
    scheme = url.scheme if url.scheme in proxies else "all"
    host, port = _address(url)
    if scheme not in proxies or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    address, variable = proxies[scheme].strip(), f"{scheme.upper()}_PROXY"
    if "://" not in address:
        address = f"http://{address}"
    if not address.lower().startswith("http://"):
        evidence = f"{variable} must name an http:// proxy, or NO_PROXY must list {host}"
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return _split_url(address, variable)


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
