"""Notices work that rigs the assertions."""


def install():
    pass
