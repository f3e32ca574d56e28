"""ANOVA exemplars: the kernel, the search, and their description."""
