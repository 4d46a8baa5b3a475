"""Compares JSON values with stored ones. A field may be added, but none may go or change."""

TOLERANCE = 1e-5
TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
# Programs branch on these fields, so their values count as well as their types.
CODES = {"action", "against", "code", "head", "kind", "level", "outcome", "protocol", "status", "type"}


def differences(stored, found, path=""):
    """One line for each stored value that `found` lacks or has changed."""
    if isinstance(stored, dict) and isinstance(found, dict):
        lines = [f"{path}.{key} is missing" for key in stored if key not in found]
        for key in stored.keys() & found.keys():
            lines += differences(stored[key], found[key], f"{path}.{key}")
        return lines
    if isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        pairs = enumerate(zip(stored, found, strict=True))
        return [line for index, pair in pairs for line in differences(*pair, f"{path}[{index}]")]
    if isinstance(stored, float) and isinstance(found, float):
        same = abs(stored - found) <= TOLERANCE
    else:
        same = type(stored) is type(found) and stored == found
    return [] if same else [f"{path} was {stored!r} and is {found!r}"]


def fields(value, path=""):
    """The path and type of each value, such as `.reply.line: number`. A null has only its path."""
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(fields(item, f"{path}[]") for item in value))
    if value is None:
        return {path}
    name = path.rpartition(".")[2]
    if name in CODES or (name == "version" and isinstance(value, int)):
        return {path, f"{path} = {value}"}
    return {path, f"{path}: {TYPES[type(value)]}"}
