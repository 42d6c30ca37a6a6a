"""HTTP for `init`: retries, redirects, size limits, and proxies and trust from the given environment.

Requests go straight to httpx's transports. Its client would log URLs, which may be signed, keep
cookies, and read the process's environment.
"""

import base64
import ipaddress
import os
import re
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

import anyio
from anyio.to_thread import run_sync

from asyncengine.errors import InstallError
from asyncengine.install.module_sources import redact
from asyncengine.install.progress import Reporter
from asyncengine.records import record
from asyncengine.version import VERSION

if TYPE_CHECKING:
    import httpx

MAX_REPLY_BYTES = 32 << 20
MAX_REDIRECTS = 10
FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 30
_CHUNK_BYTES = 1 << 20
_TRANSIENT = (408, 429, 500, 502, 503, 504)

Result = TypeVar("Result")


@record()
class Reply:
    url: str = field(repr=False)  # after redirects
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    def checked(self) -> Self:
        _check_status(self.url, self.status)
        return self


class _TryAgain(Exception):
    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Client:
    """Costs nothing until its first request."""

    def __init__(self, directory: Path, env: Mapping[str, str], *, retries: int, timeout: float) -> None:
        self._directory = directory
        self._env = env
        self._retries = retries
        self._timeout = dict.fromkeys(("connect", "read", "write"), timeout or None)
        self._transports: dict[str | None, httpx.AsyncHTTPTransport] = {}
        self._opening = anyio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            for transport in self._transports.values():
                await transport.aclose()

    async def get(self, url: str, authorization: str | None = None) -> Reply:
        async def read(final: str, response: "httpx.Response") -> Reply:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                _check_size(final, len(body), MAX_REPLY_BYTES)
            return Reply(final, response.status_code, response.headers, bytes(body))

        return await self._persist(url, authorization, read, self._retries, None)

    async def download(
        self,
        url: str,
        path: Path,
        report: Reporter,
        *,
        limit: int,
        retries: int | None = None,
        authorization: str | None = None,
    ) -> None:
        async def save(final: str, response: "httpx.Response") -> None:
            _check_status(final, response.status_code)
            length = response.headers.get("content-length", "")
            total = int(length) if length.isdecimal() and "content-encoding" not in response.headers else None
            _check_size(final, total or 0, limit)
            received = 0
            await report("downloading", received, total)
            async with await anyio.open_file(path, "wb") as file:
                async for chunk in response.aiter_bytes(_CHUNK_BYTES):
                    received += len(chunk)
                    _check_size(final, received, limit)
                    await file.write(chunk)
                    await report("downloading", received, total)

        await self._persist(url, authorization, save, self._retries if retries is None else retries, report)

    async def _persist(
        self,
        url: str,
        authorization: str | None,
        consume: Callable[[str, "httpx.Response"], Awaitable[Result]],
        retries: int,
        report: Reporter | None,
    ) -> Result:
        attempt = 0
        while True:
            try:
                return await self._attempt(url, authorization, consume)
            except _TryAgain as failure:
                if attempt == retries:
                    tries = f" (tried {attempt + 1} times)" if attempt else ""
                    raise _failed(url, f"{failure}{tries}") from None
                if report:
                    await report(f"trying again after {failure}")
                pause = max(failure.wait, FIRST_RETRY_SECONDS * 2 ** min(attempt, 10))
            await anyio.sleep(min(pause, MAX_RETRY_SECONDS))
            attempt += 1

    async def _attempt(
        self,
        url: str,
        authorization: str | None,
        consume: Callable[[str, "httpx.Response"], Awaitable[Result]],
    ) -> Result:
        origin = _origin(url)
        await self._transport(url)  # imports httpx off the event loop
        import httpx

        try:
            for _ in range(MAX_REDIRECTS + 1):
                # Credentials are for the scheme, host and port that was asked, and no other.
                response = await self._send(url, authorization if _origin(url) == origin else None)
                try:
                    if response.status_code in _TRANSIENT:
                        wait = response.headers.get("retry-after", "")
                        seconds = int(wait) if re.fullmatch(r"[0-9]{1,9}", wait) else 0
                        raise _TryAgain(f"HTTP {response.status_code}", seconds)
                    if not response.has_redirect_location:
                        return await consume(url, response)
                finally:
                    with anyio.CancelScope(shield=True):
                        await response.aclose()
                url = _redirected(url, response.headers["location"])
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            raise _failed(url, "it is not a valid URL") from None
        except (httpx.RequestError, ssl.SSLError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise _failed(url, f"{error}. For a private authority, set SSL_CERT_FILE") from None
            raise _TryAgain(str(error).rstrip(".") or type(error).__name__) from None
        raise _failed(url, f"more than {MAX_REDIRECTS} redirects")

    async def _send(self, url: str, authorization: str | None) -> "httpx.Response":
        import httpx

        headers = {"User-Agent": f"asyncengine/{VERSION}"}
        parts = urlsplit(url)
        if parts.username:
            authorization = authorization or basic(unquote(parts.username), unquote(parts.password or ""))
        if authorization:
            headers["Authorization"] = authorization
        request = httpx.Request("GET", url, headers=headers, extensions={"timeout": self._timeout})
        response = await (await self._transport(url)).handle_async_request(request)
        response.request = request
        return response

    async def _transport(self, url: str) -> "httpx.AsyncHTTPTransport":
        proxy = proxy_for(url, self._env)
        async with self._opening:
            if proxy not in self._transports:
                self._transports[proxy] = await run_sync(self._open, proxy)
        return self._transports[proxy]

    def _open(self, proxy: str | None) -> "httpx.AsyncHTTPTransport":
        import httpx

        trust = _trust(self._directory, self._env)
        try:
            secure = trust if proxy and proxy.startswith("https:") else None
            route = httpx.Proxy(proxy, ssl_context=secure) if proxy else None
            return httpx.AsyncHTTPTransport(verify=trust, trust_env=False, proxy=route)
        except (ValueError, httpx.InvalidURL):
            raise InstallError.of(
                "Invalid proxy", "HTTPS_PROXY or HTTP_PROXY is not a proxy's URL."
            ) from None
        except ImportError:
            raise InstallError.of("Unsupported proxy", "a SOCKS proxy needs the package socksio.") from None


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """Like OpenTofu, never uses a proxy for this machine."""
    scheme, host, port = _origin(url)
    proxy = env.get(f"{scheme.upper()}_PROXY") or env.get(f"{scheme}_proxy")
    exceptions = ["localhost", "127.0.0.0/8", "::1"]
    exceptions += (env.get("NO_PROXY") or env.get("no_proxy") or "").lower().replace(",", " ").split()
    if not proxy or any(_covers(each, host, port) for each in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, host: str, port: int) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception, strict=False)
    except ValueError:
        name = exception.removesuffix(f":{port}").strip("[]")
        return name in ("*", host) or host.endswith("." + name.lstrip("*."))


def _trust(directory: Path, env: Mapping[str, str]) -> ssl.SSLContext:
    """Each variable replaces one of the system's two stores."""
    import certifi

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    system = ssl.get_default_verify_paths()
    bundle = system.openssl_cafile if os.path.isfile(system.openssl_cafile) else certifi.where()
    file = directory / (env.get("SSL_CERT_FILE") or bundle)
    try:
        context.load_verify_locations(cafile=file)
    except OSError as error:
        raise InstallError.of("Cannot read trusted certificates", f"{file}: {error.strerror}.") from error
    for folder in (env.get("SSL_CERT_DIR") or system.openssl_capath).split(":"):
        context.load_verify_locations(capath=directory / folder)
    return context


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        pass
    raise _failed(url, "it is not an http or https URL")


def _redirected(url: str, location: str) -> str:
    try:
        target = urljoin(url, location)
    except ValueError:
        raise _failed(url, "it redirects to an invalid URL") from None
    if (_origin(url)[0], _origin(target)[0]) == ("https", "http"):
        raise _failed(url, "it redirects from https to plain http")
    return target


def _check_status(url: str, status: int) -> None:
    if not 200 <= status < 300:
        raise _failed(url, f"HTTP {status}")


def _check_size(url: str, size: int, limit: int) -> None:
    if size > limit:
        raise _failed(url, f"it is larger than {limit >> 20:,} MiB")


def _failed(url: str, reason: str) -> InstallError:
    return InstallError.of("Download failed", f"{redact(url)}: {reason}.")
