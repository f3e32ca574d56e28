"""The keys of a monitor that say how its messages and files are read."""

from typing import Any, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from whydrift.decode.formats import FormatSettings, format_class
from whydrift.settings.monitor import MonitorSettings
from whydrift.settings.section import Section


class CsvSettings(Section):
    delimiter: str | None = Field(default=None, pattern=r"^[\t -~]$")
    """The character between cells. Found from the file unless given."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other mark then groups thousands."""
    skip: int | None = Field(default=None, ge=0, le=1000)
    """The number of lines above the header. Found from the file unless given."""
    missing: tuple[str, ...] | None = None
    """The cells that mean no value, besides empty ones. NA, null and the like unless given."""
    encoding: str = "utf-8"
    """Such as utf-16 or cp1252."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("should be an encoding, such as utf-8, utf-16 or cp1252") from None
        return encoding


class SourceSettings(MonitorSettings):
    format: str = "json"
    """json, avro, protobuf, or a plugin's name."""
    format_options: SerializeAsAny[FormatSettings] = Field(
        default_factory=FormatSettings, validate_default=True
    )
    """The format's own keys, such as `schema_file` or `registry`."""
    path: str | None = Field(default=None, min_length=1)
    """Where the record lies inside each message, such as `payload.after`."""
    csv: CsvSettings = CsvSettings()
    """How to read a CSV or TSV file that is ambiguous."""

    @field_validator("format")
    @classmethod
    def _is_installed(cls, name: str) -> str:
        format_class(name)
        return name

    @field_validator("format_options", mode="before")
    @classmethod
    def _fit_the_format(cls, options: Any, info: ValidationInfo) -> Any:
        if "format" not in info.data:
            return FormatSettings()
        given = {} if type(options) is FormatSettings else options
        return format_class(info.data["format"]).Settings.model_validate(given)
