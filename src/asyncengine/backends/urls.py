"""The URLs of storage services."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def public_url(url: str) -> str:
    """Without the parts that may hold secrets."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and url.isprintable()
        )
    except ValueError:
        return False


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy that these environment variables choose for the URL."""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    def setting(name: str) -> str:
        return env.get(name.upper()) or env.get(name) or ""

    parts = urlsplit(url)
    host = parts.hostname or ""
    is_loopback = host in ("localhost", "::1") or host.startswith("127.")
    proxy = setting(f"{parts.scheme}_proxy")
    if not proxy or is_loopback or proxy_bypass_environment(host, {"no": setting("no_proxy")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
