"""The keys of a configuration file."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from whydrift.decode.settings import SourceSettings
from whydrift.kafka.settings import KafkaConfig
from whydrift.outputs.settings import DEFAULT_OUTPUTS, OutputEntry, check_outputs
from whydrift.settings.metrics import MetricsSettings
from whydrift.settings.section import Duration, Section, parse_duration
from whydrift.settings.ui import UiSettings

__all__ = ["Config", "KafkaConfig", "MonitorConfig"]

# Kafka's rule for a topic's name, which also makes a safe name for a folder.
_NAME = r"^[A-Za-z0-9._-]{1,249}$"
Name = Annotated[str, Field(pattern=_NAME)]


class MonitorConfig(SourceSettings):
    topic: Name
    """The topic to watch."""
    name: Name = "stream"
    """What events, metrics and the page call this monitor. The topic's name unless given."""
    cluster: bool = False
    """Share the partitions and the state among replicas."""
    checkpoint_every: Duration = parse_duration("5s")
    """How often the state is saved and the offsets are committed."""
    outputs: tuple[OutputEntry, ...] = DEFAULT_OUTPUTS
    """Where events go. The topic `<topic>.alerts` unless given."""

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_topic(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and re.fullmatch(_NAME, str(keys.get("topic", ""))):
            return {"name": keys["topic"], **keys}
        return keys

    @field_validator("topic", "name")
    @classmethod
    def _names_no_folder(cls, name: str) -> str:
        if name in (".", ".."):
            raise ValueError("should be a name, such as flights")
        return name

    @model_validator(mode="after")
    def _outputs_fit(self) -> Self:
        check_outputs(self.outputs, self.topic)
        return self


class Config(Section):
    kafka: KafkaConfig
    state_dir: Path = Path("whydrift-state")
    """Where references and checkpoints are kept."""
    metrics: MetricsSettings = MetricsSettings()
    ui: UiSettings = UiSettings()
    monitors: tuple[MonitorConfig, ...] = Field(min_length=1)

    @field_validator("monitors")
    @classmethod
    def _names_differ(cls, monitors: tuple[MonitorConfig, ...]) -> tuple[MonitorConfig, ...]:
        # Each name is a folder, and some disks don't tell letter cases apart.
        seen = set()
        for monitor in monitors:
            if monitor.name.lower() in seen:
                raise ValueError(f"two are called {monitor.name!r}; give one another `name`")
            seen.add(monitor.name.lower())
        return monitors
