"""The server that a proxy stands in front of, and the connection to it."""

import os
import re
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from lcm_tui.core.errors import BadInput

_PER_CONNECTION = {
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|signature", re.IGNORECASE)
_NOT_ADDED = ("accept", "accept-encoding", "content-type", "user-agent")
_CONNECT_SECONDS = 60
_AUTHORITY_FILES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
"""The variables through which clients are told to trust a company's own certificates."""


@dataclass(frozen=True, slots=True)
class Upstream:
    url: str
    by_header: Mapping[str, str] = field(default_factory=dict)
    """Where a request with such a header goes instead. A client's login may show only there."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and URL(self.url).host
        except ValueError:
            is_valid = False
        if not is_valid:
            raise BadInput("The upstream must be a URL that begins with http:// or https://.")
        if "@" in parts.netloc:
            raise BadInput("The upstream's URL holds a login; let the client send it in a header instead.")

    @property
    def name(self) -> str:
        """Without the path and query, which may be secret."""
        return str(URL(self.url).origin())

    @property
    def route(self) -> str:
        """For the person: where requests go. Raises BadInput if they cannot."""
        through = f" through {proxy.host_port_subcomponent}" if (proxy := proxy_for(URL(self.url))) else ""
        others = "".join(f" (with a login, {URL(url).origin()})" for url in self.by_header.values())
        return self.name + others + through

    def explained(self, error: Exception) -> str:
        """Why a connection failed. The error's own text may hold the URL, and so a key."""
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "") or "it is not trusted"
            return f"The certificate of {self.name} was refused ({why}); name its authority's file in SSL_CERT_FILE."
        why = type(error).__name__
        if isinstance(error, aiohttp.ClientConnectorDNSError):
            why = "its name was not found"
        elif isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.os_error, ConnectionRefusedError):
            why = "nothing listens there"
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            why = f"the proxy answered {error.status}"
        return f"The connection to {self.route} failed ({why})."

    def address(self, rest: str, headers: Mapping[str, str]) -> URL:
        """`rest` is what followed the proxy's own URL: nothing, or a path or query as it was sent."""
        base = URL(next((url for name, url in self.by_header.items() if name in headers), self.url))
        path, _, query = rest.partition("?")
        query = "&".join(filter(None, [base.raw_query_string, query]))
        path = base.raw_path.rstrip("/") + path
        return URL.build(scheme=base.scheme, authority=base.raw_authority, path=path, query_string=query, encoded=True)


def proxy_for(url: URL) -> URL | None:
    """By HTTPS_PROXY, NO_PROXY and the like. aiohttp's `trust_env` asks the same, but also sends logins from .netrc."""
    proxies = getproxies()
    if not (given := proxies.get(url.scheme) or proxies.get("all")) or proxy_bypass(url.raw_authority):
        return None
    with suppress(ValueError):
        if (proxy := URL(given if "://" in given else f"http://{given}")).scheme in ("http", "https"):
            return proxy
    raise BadInput(f"The environment's proxy for {url.host} is no HTTP proxy, and we will not go round it.")


def end_to_end(headers: Mapping[str, str], *others: str) -> CIMultiDict[str]:
    """The headers that are not about one connection, less any `others`."""
    named = {name.strip().lower() for name in headers.get("connection", "").split(",")}
    dropped = _PER_CONNECTION | named | set(others)
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def credentials_in(*fields: Mapping[str, str]) -> Iterable[str]:
    values = [value for each in fields for name, value in each.items() if _CREDENTIAL.search(name)]
    return [*values, *(value.split()[-1] for value in values if value.strip())]


def _trust() -> ssl.SSLContext:
    """The system's authorities, and those that the client would have trusted besides."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in filter(None, map(os.environ.get, _AUTHORITY_FILES)):
        with suppress(OSError):  # The clients go on without a file that they cannot read, too.
            context.load_verify_locations(path)
    if folder := os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(capath=folder)
    return context


class Connections:
    """It follows no redirect and keeps no cookie. A client sets its own time limits."""

    def __init__(self, is_secure: bool) -> None:
        self._proxy_for = cache(proxy_for)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_trust() if is_secure else True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            skip_auto_headers=_NOT_ADDED,
            max_field_size=2**16,
            max_line_size=2**16,
        )

    async def send(
        self,
        method: str,
        url: URL,
        headers: CIMultiDict[str],
        data: bytes | AsyncIterator[bytes] | None,
        *,
        unpack: bool,
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            url,
            headers=headers,
            data=data,
            proxy=self._proxy_for(url.origin()),
            allow_redirects=False,
            auto_decompress=unpack,
        )

    async def close(self) -> None:
        await self._session.close()
