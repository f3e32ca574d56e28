"""Did the data break? Flags on each tuple, held against the most that the stream has ever shown."""
