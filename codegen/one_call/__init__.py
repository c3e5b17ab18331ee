"""A function for each convolution, filter and shuffle, which compiles what it needs."""
