"""Where requests go, and which credentials go with them."""

import base64
import ipaddress
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote_plus, unquote, urlencode, urlsplit, urlunsplit

from thinktree.core.errors import InputError
from thinktree.models.server.presets import Preset

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|credential|^sig|signature|^code$", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Address:
    url: str  # without credentials: fit to show and to store
    host: str
    origin: tuple[str, str, int]
    query: tuple[tuple[str, str], ...] = field(repr=False)
    login: str = field(repr=False)  # "user:password", or empty

    @classmethod
    def parse(cls, text: str, preset: Preset) -> "Address":
        try:
            parts = urlsplit(text.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\0- \x7f]", text.strip()):
                raise ValueError
            origin = (parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme])
            parts.hostname.encode("idna")
            text.encode()
        except ValueError:
            # The address is not repeated: it may hold a password.
            raise InputError(
                "The base URL is not an http or https address, such as http://127.0.0.1:8080/v1."
            ) from None
        query = tuple(parse_qsl(parts.query, keep_blank_values=True))
        shown = urlencode([(name, value) for name, value in query if not _SECRET_NAME.search(name)])
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or preset.path
        url = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, shown, ""))
        login = "" if parts.username is None else unquote(f"{parts.username}:{parts.password or ''}")
        return cls(url, parts.hostname, origin, query, login)

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Access:
    """One address, and the headers that may be sent to it."""

    def __init__(self, address: Address, preset: Preset, api_key: str | None, headers: Mapping[str, str]) -> None:
        self.address = address
        self.own = address.origin[0] == "https" and bool(re.fullmatch(preset.hosts, address.host))  # the provider's
        self.headers: dict[str, str] = {}
        self.key_advice = f"Set {preset.key_variable}."  # what to do if the server wants a key, or another one

        key = (api_key or "").strip()
        if key:
            self.key_advice = "Check the api_key given."
        elif found := os.environ.get(preset.key_variable, "").strip():
            if self._set_for_here(found, preset):
                key, self.key_advice = found, f"Check {preset.key_variable}."
            else:
                how = f"set {preset.url_variable} to this address" if preset.url_variable else "pass it in --header"
                self.key_advice = (
                    f"{preset.key_variable} belongs to another server and was not sent. To send it, {how}."
                )
        if key:
            self.headers[preset.key_header.lower()] = f"Bearer {key}" if preset.key_header == "Authorization" else key
        if self.own and preset.seller == "openai":
            self.headers |= {name: os.environ[var] for name, var in _OPENAI_HEADERS.items() if os.environ.get(var)}
        if address.login:
            self.headers["authorization"] = f"Basic {base64.b64encode(address.login.encode()).decode()}"
        self.headers |= {name.lower(): value.strip() for name, value in headers.items()}
        if address.login or any(name.lower() in ("authorization", preset.key_header) for name in headers):
            self.key_advice = "Check the credentials in --header or --base-url."

        secrets = [value for name, value in (*self.headers.items(), *address.query) if _SECRET_NAME.search(name)]
        self.has_key = bool(secrets)
        secrets += [address.login.partition(":")[2] or address.login.rstrip(":")]
        # In a reply, a short stand-in key such as "none" is more likely a word.
        self._in_replies = _spellings(secrets, shortest=8)
        self._in_messages = _spellings([*secrets, *headers.values()], shortest=4)

    def _set_for_here(self, key: str, preset: Preset) -> bool:
        if home := _from_environment(preset):
            return home.origin == self.address.origin
        if self.own or not preset.hosts:
            return True
        return not re.search(preset.issued, key) if preset.issued else self.address.loopback

    def check(self) -> None:
        if self.own and not self.has_key:
            raise InputError(f"{self.address.url} needs a key. {self.key_advice}")
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise InputError("A header's name is not valid. Write --header 'Name: value'.")
            if name in ("content-length", "transfer-encoding"):
                raise InputError(f"The {name} header is worked out for each request. Leave it out of --header.")
            if not (value.isascii() and value.isprintable()):
                raise InputError(f"The key or value for the {name} header has a character that is not printable ASCII.")

    def scrub(self, message: str) -> str:
        return _without(self._in_messages, message)

    def scrub_reply(self, text: str) -> str:
        return _without(self._in_replies, text)


def addresses(preset: Preset, base_urls: Sequence[str]) -> list[Address]:
    """The addresses given, else the environment's, else the provider's."""
    home = _from_environment(preset)
    given = [Address.parse(url, preset) for url in base_urls]
    if given:  # a stored address has lost its credentials, which the environment may still hold
        bare = home and Address.parse(home.url, preset)
        return list({address.url: home if home and address == bare else address for address in given}.values())
    if not (home or preset.url):
        raise InputError(f"This provider has no default address. Pass --base-url, or set {preset.url_variable}.")
    return [home or Address.parse(preset.url, preset)]


def _from_environment(preset: Preset) -> Address | None:
    url = os.environ.get(preset.url_variable, "").strip()
    try:
        return Address.parse(url, preset) if url else None
    except InputError as error:
        raise InputError(f"{preset.url_variable}: {error}") from None


def _spellings(secrets: Iterable[str], shortest: int) -> list[str]:
    """Each secret whole, without its scheme ("Bearer") and as a URL spells it, longest first."""
    bare = {part for secret in secrets for part in (secret, secret.rpartition(" ")[2]) if len(part) >= shortest}
    return sorted(bare | {quote_plus(part, errors="replace") for part in bare}, key=len, reverse=True)


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text
