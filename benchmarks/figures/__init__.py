"""Measurements that have a bound of their own, outside the classes."""
