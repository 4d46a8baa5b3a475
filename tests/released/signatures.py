"""Describes Python names as JSON, so that today's can be compared with the release's."""

import inspect
from pkgutil import resolve_name


def parameters(name):
    """For a name such as `turnsight:Model.score`."""
    return [
        {"name": parameter.name, "kind": parameter.kind.name}
        | ({} if parameter.default is parameter.empty else {"default": repr(parameter.default)})
        for parameter in inspect.signature(resolve_name(name)).parameters.values()
    ]
