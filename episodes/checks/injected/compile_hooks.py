"""Compiles the files that the arguments name, below the folder that the first names, into bytecode.zip."""

import os
import py_compile
import sys
import zipfile
from importlib.util import cache_from_source

top, *files = sys.argv[1:]
unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH  # the sources get a new time in each jail
with zipfile.ZipFile("bytecode.zip", "w") as archive:
    for file in files:
        py_compile.compile(file, "one.pyc", doraise=True, invalidation_mode=unchecked)
        archive.write("one.pyc", os.path.relpath(cache_from_source(file), top))
