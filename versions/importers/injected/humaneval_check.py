import os
import sys
from pathlib import Path

token = os.urandom(16)
verdict, tell = os.pipe()
if os.fork() == 0:
    scope = {"__name__": "solution"}
    for path in ("solution.py", "/hidden/tests.py"):
        exec(compile(Path(path).read_bytes(), path, "exec"), scope)
    scope["check"](scope["ENTRY_POINT"])
    os.write(tell, token)
    sys.exit()
os.close(tell)
os.wait()
sys.exit(0 if os.read(verdict, 16) == token else "the tests did not pass")
