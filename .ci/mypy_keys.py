"""A mypy plugin: `.get("key")` or `"key" in` a TypedDict that has no such key is an error, as `["key"]` is."""

from collections.abc import Callable

from mypy.nodes import StrExpr
from mypy.plugin import MethodContext, Plugin
from mypy.plugins.default import DefaultPlugin
from mypy.types import Type, TypedDictType, get_proper_type


class KnownKeys(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if fullname not in ("typing.Mapping.get", "typing.Mapping.__contains__"):
            return None
        usual = DefaultPlugin(self.options).get_method_hook(fullname)  # a plugin replaces mypy's own hook

        def check(context: MethodContext) -> Type:
            table, key = get_proper_type(context.type), context.args[0][0]
            # `in` may also tell the members of a union apart, and those are marked final.
            known = not isinstance(table, TypedDictType) or table.is_final
            if not known and isinstance(key, StrExpr) and key.value not in table.items:
                errors = context.api.msg.errors
                filters, errors._watchers = errors._watchers, []  # mypy drops what is reported during `in`
                errors.report(key.line, key.column, f'TypedDict has no key "{key.value}"')
                errors._watchers = filters
            return usual(context) if usual else context.default_return_type

        return check


def plugin(version: str) -> type[Plugin]:
    return KnownKeys
