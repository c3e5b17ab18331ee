"""Jinja2 templates and the C headers that generated code includes."""
