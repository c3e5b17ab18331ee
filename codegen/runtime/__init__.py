"""What a compiled kernel needs in Python. Built modules carry a copy: NumPy and cffi only."""
