"""Picks the client that the config names."""

from whydrift.kafka.interface import Client
from whydrift.kafka.settings import KafkaConfig


def open_client(config: KafkaConfig) -> Client:
    """Reads the credentials and checks the options. It connects to nothing yet."""
    if config.client == "confluent":
        from whydrift.kafka.confluent import ConfluentClient

        return ConfluentClient(config)
    from whydrift.kafka.kafka_python import KafkaPythonClient

    return KafkaPythonClient(config)
