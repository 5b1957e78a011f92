"""fetch.py FOLDER LIST: downloads each [name, address, sha256] of a JSON list. Runs in the task's own Python."""

import base64
import hashlib
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

TRIES = 3


def request_for(address):
    """An index's password is sent only to that index's host."""
    request, index = Request(address), urlsplit(os.environ.get("UV_DEFAULT_INDEX", ""))
    if index.username and urlsplit(address)[:2] == (index.scheme, index.netloc.rpartition("@")[2]):
        secret = "%s:%s" % (unquote(index.username), unquote(index.password or ""))
        request.add_unredirected_header(
            "Authorization", "Basic " + base64.b64encode(secret.encode()).decode()
        )
    return request


def download(path, address, sha256):
    digest = hashlib.sha256()
    with urlopen(request_for(address), timeout=180) as response, open(path, "wb") as file:
        for chunk in iter(lambda: response.read(1 << 20), b""):
            digest.update(chunk)
            file.write(chunk)
    if sha256 and digest.hexdigest() != sha256:
        raise OSError("its bytes are not those that the index lists")


def fetch(wanted):
    name, address, sha256 = wanted
    for tried in range(1, TRIES + 1):
        try:
            return download(os.path.join(sys.argv[1], name), address, sha256)
        except Exception as error:
            if tried == TRIES:
                sys.exit("could not fetch %s: %s" % (name, error))
            time.sleep(tried)


with open(sys.argv[2]) as listed, ThreadPoolExecutor(4) as pool:
    list(pool.map(fetch, json.load(listed)))
