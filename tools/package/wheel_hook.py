"""Puts the filter, the compressors and the command into the wheel, and builds them if need be."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install uses the checkout's dist/.
        if version == "editable":
            self._dev("build")
            return
        staged, tag = map(os.environ.get, ("H5ZWASM_STAGED", "H5ZWASM_WHEEL_TAG"))
        if not staged:
            self._work = tempfile.TemporaryDirectory()
            staged = os.path.join(self._work.name, "staged")
            tag = self._dev("package", "--stage", staged).split()[-1]
        build_data["force_include"][staged] = "h5zwasm/dist"
        notices = "THIRD-PARTY-NOTICES"
        build_data["extra_metadata"][os.path.join(staged, notices)] = notices
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")

    def _dev(self, *arguments: str) -> str:
        if os.name == "nt":
            raise SystemExit("pip can't build h5zwasm on Windows; install its wheel instead")
        # pip sets these for its own Python, and `dev` runs another.
        environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        command = ["bash", str(Path(self.root, "dev")), *arguments]
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        if result.returncode != 0:
            raise SystemExit("h5zwasm could not be built; the lines above say why")
        return result.stdout
