"""From what the checks find to incidents that people can read."""
