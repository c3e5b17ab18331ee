"""Pools and resizes: each channel alone, down the rows and then along them."""
