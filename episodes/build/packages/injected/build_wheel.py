"""Builds the project in the current folder into a wheel, through the hooks of PEP 517.

Its arguments are the folder for the wheel, the backend, and the backend's own paths. If the backend needs
packages that are missing, it lists them in a file instead.
"""

import functools
import importlib
import os
import sys

out, name, *paths = sys.argv[1:]
sys.path[:1] = map(os.path.abspath, paths)
module, _, attribute = name.partition(":")
backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
asks = "RUNNER_HAS_REQUIREMENTS" not in os.environ and hasattr(backend, "get_requires_for_build_wheel")
if needed := backend.get_requires_for_build_wheel() if asks else []:
    with open(f"{out}/requirements.txt", "w") as file:
        file.write("\n".join(needed))
else:
    backend.build_wheel(out)
