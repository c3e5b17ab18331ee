"""The cores of the ops that take in a whole axis: reduce, norm, softmax and linear."""
