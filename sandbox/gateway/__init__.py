"""The proxy through which a jailed agent reaches its model. It checks, meters and records every request."""

PORT = 47080
URL = f"http://127.0.0.1:{PORT}"  # as the jail sees it
DUMMY_KEY = "dummy-key-for-the-gateway"
