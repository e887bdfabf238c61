import base64
from dataclasses import dataclass

from . import models


@dataclass(frozen=True, kw_only=True)
class ExecResult(models.ExecResult):
    @property
    def success(self) -> bool:
        """Its exit code is 0."""
        return self.exit_code == 0

    @property
    def stdout_bytes(self) -> bytes:
        return base64.b64decode(self.stdout_base64) if self.stdout_base64 else self.stdout.encode()

    @property
    def stderr_bytes(self) -> bytes:
        return base64.b64decode(self.stderr_base64) if self.stderr_base64 else self.stderr.encode()
