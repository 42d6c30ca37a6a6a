"""Whether two values are equal, when parts of them may not be known yet."""

from asyncengine.values.types import DYNAMIC, Primitive, SetType, has_dynamic
from asyncengine.values.unify import conforms
from asyncengine.values.unknowns import rules_out
from asyncengine.values.value import ALL_MARKS, FALSE, HOLDS_UNKNOWN, TRUE, UNKNOWN_BOOL, Unknown, Value


def equals(left: Value, right: Value) -> Value:
    """The language's `==`. It converts nothing, and carries every mark of both sides."""
    verdict = _compare(left, right)
    result = UNKNOWN_BOOL if verdict is None else TRUE if verdict else FALSE
    return result.marked((left.deep | right.deep) & ALL_MARKS)


def same(left: Value, right: Value) -> bool:
    """Whether they are known to be equal, whatever their marks. Nulls of any types are equal."""
    if (left.deep | right.deep) & HOLDS_UNKNOWN:
        return False
    if left.data is None or right.data is None:
        return left.data is right.data
    return (left.type is right.type or left.type == right.type) and _same_data(left, right)


def _same_data(left: Value, right: Value) -> bool:
    a, b = left.data, right.data
    if a is b:
        return True
    if type(a) is dict and type(b) is dict:
        if a.keys() != b.keys():
            return False
        for name, item in a.items():
            other = b[name]
            if item.data is not other.data and not _same_data(item, other):
                return False
        return True
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(_same_data, a, b))
    return bool(a == b)


def _compare(left: Value, right: Value) -> bool | None:
    """None when only the apply can tell."""
    if not (left.deep | right.deep) & HOLDS_UNKNOWN:
        return same(left, right)
    a, b = left.data, right.data
    if type(a) is Unknown:
        return None if type(b) is Unknown or _could_be(left, right) else False
    if type(b) is Unknown:
        return None if _could_be(right, left) else False
    if a is None or b is None:
        return False
    if _type_is_pending(left) or _type_is_pending(right):
        return None if conforms(left.type, right.type) or conforms(right.type, left.type) else False
    if left.type != right.type:
        return False
    if isinstance(left.type, SetType):
        return None
    if len(a) != len(b) or (type(a) is dict and a.keys() != b.keys()):
        return False
    if type(a) is dict:
        verdicts = {_compare(item, b[name]) for name, item in a.items()}
        return False if False in verdicts else None
    return next((verdict for verdict in map(_compare, a, b) if not verdict), True)


def _could_be(pending: Value, known: Value) -> bool:
    if pending.type is DYNAMIC:
        return True
    if known.data is not None and not conforms(known.type, pending.type):
        return _type_is_pending(known) and conforms(pending.type, known.type)
    return not rules_out(pending.data, known)


def _type_is_pending(value: Value) -> bool:
    data = value.data
    if type(data) is Unknown:
        return has_dynamic(value.type)
    if not value.deep & HOLDS_UNKNOWN or isinstance(value.type, Primitive):
        return False
    return any(map(_type_is_pending, data.values() if type(data) is dict else data))
