"""Questions about types alone: what converts to what, and what several types have in common."""

from collections.abc import Iterable, Sequence

from asyncengine.values.types import (
    DYNAMIC,
    STRING,
    CollectionType,
    ListType,
    MapType,
    ObjectType,
    Primitive,
    SetType,
    TupleType,
    Type,
    has_dynamic,
    inner_types,
    without_optional,
)


def conforms(type: Type, constraint: Type) -> bool:
    """Whether the type is the constraint, with anything at all in the place of each DYNAMIC."""
    if constraint is DYNAMIC or type is constraint:
        return True
    if isinstance(type, ObjectType) and isinstance(constraint, ObjectType):
        wanted = constraint.attributes
        return type.attributes.keys() == wanted.keys() and all(
            conforms(each, wanted[name]) for name, each in type.attributes.items()
        )
    if type.__class__ is not constraint.__class__ or isinstance(type, Primitive):
        return False
    given, required = inner_types(type), inner_types(constraint)
    return len(given) == len(required) and all(map(conforms, given, required))


def converted_type(source: Type, target: Type) -> Type | None:
    """The type that converting to `target` gives; None if no value of `source` could be converted."""
    if target is DYNAMIC or source is target:
        return source
    if source is DYNAMIC:
        return without_optional(target)
    if isinstance(target, Primitive):
        return target if isinstance(source, Primitive) and STRING in (source, target) else None
    if isinstance(target, ObjectType):
        return _converted_object(source, target)
    if isinstance(target, TupleType):
        if not isinstance(source, TupleType) or len(source.elements) != len(target.elements):
            return None
        items = _all(map(converted_type, source.elements, target.elements))
        return None if items is None else TupleType(tuple(items))
    assert isinstance(target, CollectionType)
    if not isinstance(source, collection_sources(target)):
        return None
    element = _converted_element(source, target)
    return None if element is None else target.__class__(element)


def collection_sources(target: CollectionType) -> tuple[type[Type], ...]:
    """The kinds of type that convert to this kind of collection."""
    return (MapType, ObjectType) if isinstance(target, MapType) else (ListType, SetType, TupleType)


def common_element(source: Type, target: CollectionType) -> Type | None:
    """What a tuple's or object's parts must each become, to form a collection of `any`."""
    parts = inner_types(source)
    element = unify(parts)
    if element is DYNAMIC and not isinstance(target, MapType) and any(each is not DYNAMIC for each in parts):
        return None
    return element


def _converted_element(source: Type, target: CollectionType) -> Type | None:
    parts = inner_types(source)
    if not parts:
        return without_optional(target.element)
    if target.element is DYNAMIC:
        return common_element(source, target)
    results = _all(converted_type(each, target.element) for each in dict.fromkeys(parts))
    if results is None:
        return None
    return unify(results) or without_optional(target.element)


def _converted_object(source: Type, target: ObjectType) -> Type | None:
    if not isinstance(source, ObjectType | MapType):
        return None
    attributes = {}
    for name, wanted in target.attributes.items():
        given = source.element if isinstance(source, MapType) else source.attributes.get(name)
        result = None if given is None else converted_type(given, wanted)
        if result is None:
            # A map of the wrong type still fits if it turns out not to have this key.
            if name not in target.optional or (given is not None and isinstance(source, ObjectType)):
                return None
            result = without_optional(wanted)
        attributes[name] = result
    return ObjectType(attributes)


def _all(types: Iterable[Type | None]) -> list[Type] | None:
    found = []
    for each in types:
        if each is None:
            return None
        found.append(each)
    return found


def unify(types: Iterable[Type]) -> Type | None:
    """One type that all of these convert to, or None. It is DYNAMIC when that cannot be told yet."""
    distinct = list(dict.fromkeys(types))
    if len(distinct) <= 1:
        return distinct[0] if distinct else None
    concrete = [each for each in distinct if each is not DYNAMIC]
    kinds = {each.__class__ for each in concrete}
    if len(kinds) == 1 and kinds != {Primitive}:
        return _unify_one_kind(concrete) if len(concrete) == len(distinct) else DYNAMIC
    if {ObjectType, TupleType} <= kinds:
        return None
    if kinds in ({ListType, TupleType}, {MapType, ObjectType}):
        found = _unify_with_collections(distinct, ListType if ListType in kinds else MapType)
        if found is not None:
            return found
    for candidate in sorted(distinct, key=_generality):
        if _all_convert(distinct, candidate):
            return candidate
    return None


def _unify_one_kind(types: Sequence[Type]) -> Type | None:
    first = types[0]
    if isinstance(first, CollectionType):
        return _as_collection(types, first.__class__)
    if isinstance(first, TupleType):
        rows = [inner_types(each) for each in types]
        if any(len(row) != len(first.elements) for row in rows):
            return _as_collection(types, ListType)
        columns = _all(map(unify, zip(*rows, strict=True)))
        return None if columns is None else TupleType(tuple(columns))
    objects = [each.attributes for each in types if isinstance(each, ObjectType)]
    if any(each.keys() != objects[0].keys() for each in objects):
        return _as_collection(types, MapType)
    columns = _all(unify([each[name] for each in objects]) for name in objects[0])
    return None if columns is None else ObjectType(dict(zip(objects[0], columns, strict=True)))


def _as_collection(types: Sequence[Type], kind: type[CollectionType]) -> Type | None:
    element = unify([part for each in types for part in inner_types(each)])
    if element is None:
        return None
    collection = kind(element)
    return collection if not has_dynamic(element) or _all_convert(types, collection) else None


def _unify_with_collections(types: Sequence[Type], kind: type[CollectionType]) -> Type | None:
    """Tuples among lists, or objects among maps: they first become one list or map of their own."""
    structures = [each for each in types if isinstance(each, TupleType | ObjectType)]
    own = _as_collection(structures, kind)
    if own is None:
        return None
    found = unify([own, *(each for each in types if not isinstance(each, TupleType | ObjectType))])
    return found if isinstance(found, kind) else None


def _all_convert(types: Iterable[Type], target: Type) -> bool:
    return all(converted_type(each, target) is not None for each in types)


def _generality(candidate: Type) -> tuple[int, ...]:
    """Sorts first the types that lose least: a string holds any number, and a list any set."""
    if isinstance(candidate, CollectionType):
        return (int(isinstance(candidate, SetType)), *_generality(candidate.element))
    return (0 if candidate is STRING else 3 if candidate is DYNAMIC else 2,)
