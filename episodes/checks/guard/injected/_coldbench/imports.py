"""Calls functions with a module as soon as it has been imported."""

import sys

_after, _before = {}, {}


def after(name, hook):
    _after.setdefault(name, []).append(hook)
    if name in sys.modules:  # as by a .pth file
        hook(sys.modules[name])


def before(name, hook):
    _before.setdefault(name, []).append(hook)


class Finder:
    def find_spec(self, name, path=None, target=None):
        for hook in _before.get(name, ()):
            hook()
        if name not in _after:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)  # `python -m` looks a module up once before it imports it
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module):
                load(module)
                for hook in _after[name]:
                    hook(module)

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Finder())
