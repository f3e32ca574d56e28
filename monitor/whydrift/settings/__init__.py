"""The models of a config's blocks, below all that read them."""
