"""The `ui` block of the configuration."""

import re
from typing import Self
from urllib.parse import quote

from pydantic import Field, SecretStr, field_validator, model_validator

from whydrift.settings.addresses import is_loopback, split_listen
from whydrift.settings.section import Section

# What a browser can send in a header: visible ASCII.
_TOKEN = re.compile(r"[!-~]{16,512}")


def incident_link(url: str, monitor: str, incident: str) -> str:
    return f"{url.rstrip('/')}/#/{quote(monitor, safe='')}/incident/{quote(incident, safe='')}"


class UiSettings(Section):
    listen: str = "127.0.0.1:8797"
    """The page and the admin API. Any address but loopback needs a token."""
    token: SecretStr | None = None
    """Asked of every request for data. At least 16 characters."""
    hosts: tuple[str, ...] = ()
    """Names under which the page is reached through a proxy or a service. They need a token."""
    max_upload_mb: int = Field(default=100, ge=1, le=4096)
    """The largest file that the page takes."""
    export_sensitive: bool = False
    """Allow `reference export` of a monitor that hides values. The export holds them."""

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        split_listen(listen)
        return listen

    @field_validator("token")
    @classmethod
    def _is_hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        # A secret that was written with `echo` ends in a newline.
        text = token.get_secret_value().strip()
        if not _TOKEN.fullmatch(text):
            raise ValueError(
                "should be 16 to 512 ASCII characters with no space; try `openssl rand -hex 16`"
            )
        return SecretStr(text)

    @model_validator(mode="after")
    def _rows_stay_private(self) -> Self:
        if self.token is None and (self.hosts or not is_loopback(self.address[0])):
            raise ValueError(
                "the page shows real rows, so reaching it from another machine needs ui.token; "
                "set one, or listen on 127.0.0.1"
            )
        return self

    @property
    def address(self) -> tuple[str, int]:
        return split_listen(self.listen)
