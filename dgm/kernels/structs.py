"""Bundles of arrays and numbers that kernels take by reference.

Numba passes a named tuple as all its parts, seven words for each array. For a deep bundle that makes every
call slow to run, and far slower to compile. A `Struct` is one pointer, to words that are laid out once.
"""

import hashlib
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

from dgm.kernels.provenance import noted

_WORD = ir.IntType(64)
_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}


class _Reference(types.Type):
    """A number takes a word, an array its address and shape, and a struct within its own words."""

    def __init__(self, instance_class: type, members: tuple[tuple[str, types.Type], ...]) -> None:
        self.instance_class, self.members, self.words = instance_class, {}, 0
        for name, kind in members:
            self.members[name] = self.words, kind
            self.words += kind.words if isinstance(kind, _Reference) else 1 + getattr(kind, "ndim", 0)
        super().__init__(
            f"{instance_class.__name__}_{hashlib.sha256(repr(members).encode()).hexdigest()[:12]}"
        )


@cache
def _reference(owner: Any, arrays_and_structs: tuple[Any, ...]) -> _Reference:
    def kind(annotation: Any, found: Any) -> types.Type:
        if annotation is np.ndarray:
            return types.Array(numba.from_dtype(found[0]), found[1], "C")
        return _SCALARS.get(annotation, found)

    pairs = zip(fields(owner), arrays_and_structs, strict=True)
    return _Reference(owner, tuple((field.name, kind(field.type, found)) for field, found in pairs))


@dataclass(frozen=True, eq=False)
class Struct:
    """The base of frozen dataclasses whose fields are int, bool, float, contiguous arrays or other structs.

    A kernel can read the fields and write to the arrays. It cannot make a struct or return one.
    """

    def __reduce__(self) -> tuple[Any, ...]:  # addresses mean nothing in another process
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __post_init__(self) -> None:
        kinds: list[Any] = []
        words: list[int] = []
        for name, field in self.__dataclass_fields__.items():
            value = getattr(self, name)
            if field.type is np.ndarray:
                assert value.flags.c_contiguous, name
                kinds.append((value.dtype, value.ndim))
                words += value.ctypes.data, *value.shape
            elif field.type in _SCALARS:
                kinds.append(None)
                words.append(int(np.float64(value).view(np.int64) if field.type is float else value))
            else:
                kinds.append(value._numba_type_)
                words += value._words.tolist()
        owner: Any = type(self)
        held = np.array(words, np.int64)
        vars(self).update(
            _numba_type_=_reference(owner, tuple(kinds)), _words=held, _address=held.ctypes.data
        )


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(_Reference)
def _unbox(kind: _Reference, struct: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(struct, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer, is_error=c.pyapi.c_api_error())


@infer_getattr
class _Members(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, struct: _Reference, name: str) -> Any:  # type: ignore[override]
        return struct.members[name][1] if name in struct.members else None


@lower_getattr_generic(_Reference)
@noted
def _member(context: Any, builder: Any, struct: _Reference, pointer: Any, name: str) -> Any:
    offset, kind = struct.members[name]

    def load(word: int, as_type: Any = _WORD) -> Any:
        value = builder.load(builder.bitcast(builder.gep(pointer, [_WORD(word)]), as_type.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it can leave loops
        return value

    if isinstance(kind, _Reference):
        return builder.gep(pointer, [_WORD(offset)])
    if kind == types.boolean:
        return builder.trunc(load(offset), ir.IntType(1))
    if not isinstance(kind, types.Array):
        return load(offset, context.get_value_type(kind))
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    shape = [load(offset + 1 + axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = load(offset, element.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
