"""The version, which generated files record."""

VERSION = "0.1.0"
