"""What Avro and Protobuf share: a schema from a file, or from a Schema Registry by its id."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from whydrift.decode.formats import FormatSettings, NotNow, Unreadable
from whydrift.errors import UsageError
from whydrift.kafka.settings import Tls, read_secret
from whydrift.settings.section import Section

Parsed = TypeVar("Parsed")

HEADER = 5
_TIMEOUT = 5.0
# The registry's codes for a subject, a version and a schema that it doesn't have.
_NOT_FOUND = (40401, 40402, 40403)
_ASK_AGAIN_AFTER = 60.0
_MOST_CACHED = 1000


def missing_extra(name: str) -> UsageError:
    return UsageError(
        f"the {name} format needs more packages: in whydrift's source folder, "
        f"pip install '.[{name}]'"
    )


class RegistrySettings(Section):
    url: str
    """Such as https://registry:8081, or several with commas."""
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    tls: Tls = Tls()

    @field_validator("url")
    @classmethod
    def _is_http(cls, urls: str) -> str:
        for url in urls.split(","):
            if "@" in url:
                raise ValueError("should hold no credentials; use username and password")
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("should start with http:// or https://")
        return urls

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.password) + bool(self.password_file) != bool(self.username):
            raise ValueError("give a username with either password or password_file")
        return self


class SchemaSettings(FormatSettings):
    schema_file: Path | None = None
    """The schema of messages that have no Schema Registry header."""
    registry: RegistrySettings | None = None
    """For messages in the Confluent wire format."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.schema_file is None) == (self.registry is None):
            raise ValueError("give either schema_file or registry")
        return self


class Registry(Generic[Parsed]):
    """Fetches and parses each schema once. Only the registry's own "no" rejects a message."""

    def __init__(
        self,
        settings: RegistrySettings,
        kind: str,
        parse: Callable[[list[tuple[str, str]]], Parsed],
    ) -> None:
        """`parse` gets (name, text) for each schema that is referred to, then for the schema."""
        from confluent_kafka.schema_registry import SchemaRegistryClient

        password = read_secret(settings.password, settings.password_file)
        tls = settings.tls
        options = {
            "basic.auth.user.info": settings.username and f"{settings.username}:{password}",
            "ssl.ca.location": tls.ca_file,
            "ssl.certificate.location": tls.cert_file,
            "ssl.key.location": tls.key_file,
            "ssl.key.password": read_secret(tls.key_password, tls.key_password_file),
        }
        given = {key: str(value) for key, value in options.items() if value}
        try:
            # The caller does the retrying, between polls.
            self._client = SchemaRegistryClient(
                {"url": settings.url, "timeout": _TIMEOUT, "max.retries": 0, **given}
            )
        except OSError as error:
            raise UsageError(f"can't use the files in registry.tls: {error.strerror}") from None
        self._url = settings.url
        self._kind = kind
        self._form = "serialized" if kind == "PROTOBUF" else None
        self._parse = parse
        self._parsed: dict[int, Parsed] = {}
        self._refused: dict[int, tuple[float, str]] = {}

    def schema_of(self, payload: bytes) -> Parsed:
        if len(payload) < HEADER or payload[0]:
            mend = "for bare messages, give schema_file and not registry"
            raise Unreadable("malformed" if payload else "empty", f"no registry header; {mend}")
        number = int.from_bytes(payload[1:HEADER])
        if number in self._parsed:
            return self._parsed[number]
        until, detail = self._refused.get(number, (0.0, ""))
        if time.monotonic() < until:
            raise Unreadable("unknown_schema", detail)
        try:
            parsed = self._load(number)
        except Unreadable as why:
            _remember(self._refused, number, (time.monotonic() + _ASK_AGAIN_AFTER, why.detail))
            raise
        _remember(self._parsed, number, parsed)
        return parsed

    def _load(self, number: int) -> Parsed:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        where = f"the Schema Registry at {self._url}"
        texts: dict[str, str] = {}
        try:
            schema = self._client.get_schema(number, fmt=self._form)
            self._gather("", schema, texts, set())
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise Unreadable("unknown_schema", f"{where} lacks its schema") from None
            if error.http_status_code in (401, 403):
                raise NotNow(f"{where} refuses our credentials") from None
            raise NotNow(f"{where} answers with status {error.http_status_code}") from None
        except Exception as error:
            # The client may have cached a proxy's page as the schema.
            self._client.clear_caches()  # type: ignore[no-untyped-call]
            raise NotNow(f"{where} gives no answer: {type(error).__name__}: {error}") from None
        if (kind := schema.schema_type or "AVRO") != self._kind:
            raise Unreadable(
                "unknown_schema", f"its schema is {kind}; set `format: {kind.lower()}`"
            )
        try:
            return self._parse(list(texts.items()))
        except Exception as error:
            cause = f"schema {number} can't be used: {type(error).__name__}"
            raise Unreadable("unknown_schema", cause) from None

    def _gather(self, name: str, schema: Any, texts: dict[str, str], seen: set[str]) -> None:
        for link in schema.references or ():
            if link.name not in seen:
                seen.add(link.name)
                found = self._client.get_version(link.subject, link.version, True, self._form)
                self._gather(link.name, found.schema, texts, seen)
        if not schema.schema_str:
            raise ValueError("what it sent is not a schema")
        texts[name] = schema.schema_str


def _remember(cache: dict[int, Any], number: int, value: Any) -> None:
    if len(cache) >= _MOST_CACHED:
        del cache[next(iter(cache))]
    cache[number] = value
