import base64
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from .options import CreateTemplateOptions, ServiceInput, StepInput


class Recipe:
    """A template's steps. Each method gives a new recipe, so one can be the start of several.

    It begins on the default image, unless it is given an `image` or a template to build `from_`.
    """

    def __init__(self, **base: Unpack[CreateTemplateOptions]) -> None:
        self.options: CreateTemplateOptions = {**base, "steps": base.get("steps") or []}

    def run(self, command: str | Sequence[str]) -> "Recipe":
        """A string is run by bash. A list is a program and its arguments."""
        return self._with({"run": command})

    def copy(self, to: str, content: str | bytes, *, mode: str | None = None, owner: str | None = None) -> "Recipe":
        """Writes one file."""
        data = content.encode() if isinstance(content, str) else content
        return self._with({"copy": {"to": to, "base64": base64.b64encode(data).decode(), "mode": mode, "owner": owner}})

    def unpack(self, to: str, tar: bytes, *, owner: str | None = None) -> "Recipe":
        """Unpacks a tar file, plain or gzipped, into a directory."""
        return self._with({"copy": {"to": to, "archive": base64.b64encode(tar).decode(), "owner": owner}})

    def env(self, variables: Mapping[str, str | None], *, expand: bool | None = None) -> "Recipe":
        """For the later steps, and for every sandbox. With `expand`, `$PATH` stands for that variable's value so far."""
        return self._with({"env": variables, "expand": expand})

    def workdir(self, directory: str) -> "Recipe":
        """For the later steps."""
        return self._with({"workdir": directory})

    def user(self, name: str) -> "Recipe":
        """For the later steps."""
        return self._with({"user": name})

    def service(self, **spec: Unpack[ServiceInput]) -> "Recipe":
        """Every sandbox runs it."""
        return self._changed(services=[*(self.options.get("services") or []), spec])

    def _with(self, step: StepInput) -> "Recipe":
        return self._changed(steps=[*(self.options["steps"] or []), step])

    def _changed(self, **changes: Any) -> "Recipe":
        options: Any = {**self.options, **changes}
        return Recipe(**options)
