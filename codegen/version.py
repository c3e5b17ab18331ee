"""The version, which generated files record."""

VERSION = "0.2.0"
