"""The errors that convgen raises on purpose."""


class Error(Exception):
    """Base of convgen's own errors. The message is written for the user."""


class SpecError(Error):
    """A spec, its weights or a model to import is wrong."""


class BuildError(Error):
    """The generated C could not be compiled, stored or loaded."""
