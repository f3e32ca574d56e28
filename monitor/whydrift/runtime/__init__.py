"""One monitor on Kafka: its poll loop, its commits, and people's commands."""
