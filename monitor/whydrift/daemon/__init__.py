"""The process that `whydrift run` starts: monitors, servers and reloading."""
