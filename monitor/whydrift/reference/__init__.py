"""The reference: what it holds, how it is fitted, and its life."""
