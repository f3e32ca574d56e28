"""ANOVA exemplars: the kernel, the kinds of row that changed, the search, and their description."""
