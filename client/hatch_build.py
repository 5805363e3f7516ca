"""Takes the client's files from where the full package has them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FILES = {
    "core": ["mixwell/__init__.py", "mixwell/py.typed", "mixwell/errors.py", "mixwell/schema/**/*.py"],
    "service": [
        "mixwell_service/__init__.py",
        "mixwell_service/py.typed",
        "mixwell_service/*schemas.py",
        "mixwell_service/client/**/*.py",
    ],
}


class ClientFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (Path(self.root) / "PKG-INFO").exists():  # A source distribution has them already.
            return
        for folder, patterns in FILES.items():
            root = Path(self.root).parent / folder
            for pattern in patterns:
                for path in root.glob(pattern):
                    build_data["force_include"][str(path)] = path.relative_to(root).as_posix()
