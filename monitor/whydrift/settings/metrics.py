"""The `metrics` block of the configuration."""

from pydantic import field_validator

from whydrift.settings.addresses import split_listen
from whydrift.settings.section import Section


class MetricsSettings(Section):
    listen: str = "127.0.0.1:9797"
    """Serves /metrics, /healthz and /readyz, which never hold a tuple's value."""

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        split_listen(listen)
        return listen

    @property
    def address(self) -> tuple[str, int]:
        return split_listen(self.listen)
