"""Sandboxes for AI agents and untrusted code.

>>> with Sandloft() as client, client.create() as sandbox:
...     print(sandbox.exec("python3 --version").stdout)
"""

from . import models, options
from ._async.client import AsyncSandloft
from ._async.sandbox import AsyncOwnedSandbox, AsyncSandbox
from ._recipe import Recipe
from ._results import ExecResult
from ._sync.client import Sandloft
from ._sync.sandbox import OwnedSandbox, Sandbox
from ._wire import SandloftError

__all__ = [
    "AsyncOwnedSandbox",
    "AsyncSandbox",
    "AsyncSandloft",
    "ExecResult",
    "OwnedSandbox",
    "Recipe",
    "Sandbox",
    "Sandloft",
    "SandloftError",
    "models",
    "options",
]
