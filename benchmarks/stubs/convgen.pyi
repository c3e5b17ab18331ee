# mypy knows the package by its folder's name.
from codegen import *  # noqa: F403
