import random
from contextlib import closing

import msgspec

from tests.running import wait_for
from whydrift.cluster.journal import Assembler, Chunk, JournalReader, JournalWriter
from whydrift.cluster.topics import STATE_CONFIG
from whydrift.kafka.admin import LATEST
from whydrift.kafka.clients import open_client
from whydrift.kafka.settings import KafkaConfig


def test_large_entries_pass_default_limits_and_outlast_compaction(broker, topic, client_name):
    client = open_client(KafkaConfig(bootstrap_servers=broker.address, client=client_name))
    entries = [random.Random(seed).randbytes(2_500_000) for seed in range(8)]
    with closing(client.admin()) as admin, closing(JournalWriter(client, topic)) as writer:
        admin.ensure_topic(topic, 1, STATE_CONFIG)
        for entry in entries:
            writer.write("checkpoint", entry)
        assert writer.flush(60)
        end = admin.offsets(topic, [0], LATEST)[0]
    wait_for(lambda: len(broker.read(topic)) < end)
    with closing(JournalReader(client.consumer(topic, topic), 0)) as reader:
        assert [entry.data for entry in reader.read_to(end)][-2:] == entries[-2:]


def test_an_unfinished_entry_and_a_foreign_message_spoil_no_other():
    chunks = [
        Chunk(b"dead", "checkpoint", 0, 0, 2, b"x"),
        Chunk(b"live", "checkpoint", 1, 0, 2, b"a"),
        "not a chunk",
        Chunk(b"live", "checkpoint", 1, 1, 2, b"b"),
    ]
    assembler = Assembler()
    entries = [assembler.add(at, msgspec.msgpack.encode(each)) for at, each in enumerate(chunks)]
    assert entries == [None, None, None, ("checkpoint", 1, 1, 3, b"ab")]
    assert assembler.reread_from(4) == 0
