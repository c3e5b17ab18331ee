"""Times a kernel, against this machine's limits and against an earlier run or earlier C."""
