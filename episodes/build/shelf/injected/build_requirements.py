"""build_requirements.py UV SDIST: prints, as a JSON list, what an installer will ask for to build that sdist.

Its backend may ask for more than pyproject.toml lists, so this runs the package's code. It needs `build`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import build
import pyproject_hooks

uv, sdist = sys.argv[1:]
folder = tempfile.mkdtemp()
shutil.unpack_archive(sdist, folder + "/source")
top = os.listdir(folder + "/source")
source = os.path.join(folder, "source", top[0] if len(top) == 1 else "")
python = folder + "/venv/bin/python"
builder = build.ProjectBuilder(source, python, runner=pyproject_hooks.quiet_subprocess_runner)
required = set(builder.build_system_requires)
if not os.path.exists(source + "/pyproject.toml"):
    required.add("wheel")  # as pip did before 23.1
try:
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder + "/venv"], check=True)
    if required:
        subprocess.run([uv, "pip", "install", "--quiet", "--python", python, "--", *required], check=True)
    required |= builder.get_requires_for_build("wheel")
except (build.BuildBackendException, subprocess.CalledProcessError) as error:
    output = getattr(getattr(error, "exception", None), "output", None) or b""
    sys.exit("%s\n%s" % (output.decode(errors="replace")[-2000:], error))
print(json.dumps(sorted(required)))
