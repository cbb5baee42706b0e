"""Arrays and named tuples as cheap references inside compiled code.

Numba passes an array as seven words, counts references to it, and tests every signed index for wrap-around. A loop
nest that hands thirty arrays to small functions pays for that more than for its work. `refer` turns

- a C-contiguous array into a pointer, indexed flat and never from the end, and
- a named tuple into one word that points at its fields, each of them referred to in turn. A nested tuple lies inside
  its parent, as in a C struct, so `outer.inner.field` costs one load, as `outer.field` does.

A reference owns nothing, and Numba frees an array after the last use of its name. So a kernel that allocates an array
and refers to it calls `keep_alive` on the array after its last use of the reference. A reference lives no longer than
the compiled call that made it; `pinned` makes one that Python keeps and passes.

With NUMBA_BOUNDSCHECK=1 every index is checked.
"""

import hashlib
import operator
from typing import TYPE_CHECKING, Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, models, register_model

from hedgerow.arrays import Array

Referent = TypeVar("Referent")


class Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


class Fields(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.members = members
        super().__init__(f"{name}{members}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Fields{hashlib.sha1(self.name.encode()).hexdigest()[:12]}", ()


class _PointerModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(manager, pointer, [("data", types.voidptr), ("size", types.intp)])


register_model(Pointer)(_PointerModel)
register_model(Fields)(models.OpaqueModel)


def reference_type(referent: Any) -> Any:
    if isinstance(referent, types.Array):
        if referent.layout != "C":
            raise numba.TypingError("only C-contiguous arrays can be referred to")
        return Pointer(referent.dtype)
    if isinstance(referent, types.BaseNamedTuple):
        members = {name: reference_type(member) for name, member in zip(referent.fields, referent, strict=True)}
        return Fields(referent.instance_class.__name__, members)
    return referent


def _struct_type(context: Any, fields: Fields) -> Any:
    """The empty array at its end makes every struct start and end on a whole word, which `pinned` relies on."""
    members = [
        _struct_type(context, member) if isinstance(member, Fields) else context.get_value_type(member)
        for member in fields.members.values()
    ]
    return ir.LiteralStructType([*members, ir.ArrayType(ir.IntType(64), 0)])


def _make_member(context: Any, builder: Any, referent: Any, value: Any) -> Any:
    """A value as it lies inside a struct."""
    if isinstance(referent, types.Array):
        array = context.make_array(referent)(context, builder, value)
        return cgutils.make_anonymous_struct(builder, [builder.bitcast(array.data, cgutils.voidptr_t), array.nitems])
    if isinstance(referent, types.BaseNamedTuple):
        members = zip(referent, cgutils.unpack_tuple(builder, value), strict=True)
        layout = _struct_type(context, reference_type(referent))
        return cgutils.make_anonymous_struct(builder, [_make_member(context, builder, *m) for m in members], layout)
    if isinstance(referent, Fields):
        return builder.load(builder.bitcast(value, _struct_type(context, referent).as_pointer()))
    return value


def _make_reference(context: Any, builder: Any, referent: Any, value: Any) -> Any:
    if isinstance(referent, Fields):
        return value
    member = _make_member(context, builder, referent, value)
    if isinstance(referent, types.BaseNamedTuple):
        return builder.bitcast(cgutils.alloca_once_value(builder, member), cgutils.voidptr_t)
    return member


def item_address(context: Any, builder: Any, kinds: Any, values: Any, n_items: int = 1) -> Any:
    """Machine code for the address of `pointer[index]`, where `values` starts with these two."""
    data, size = cgutils.unpack_tuple(builder, values[0])
    index = context.cast(builder, values[1], kinds[1], types.intp)
    if numba.config.BOUNDSCHECK and n_items:
        for checked in (index, builder.add(index, index.type(n_items - 1))):
            cgutils.do_boundscheck(context, builder, checked, size)
    items = builder.bitcast(data, context.get_data_type(kinds[0].dtype).as_pointer())
    return builder.gep(items, [index], inbounds=True)


class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        return args[0].dtype(*args) if isinstance(args[0], Pointer) and isinstance(args[1], types.Integer) else None


class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        return types.none(args[0], args[1], args[0].dtype) if isinstance(args[0], Pointer) else None


class _Length(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        return types.intp(*args) if isinstance(args[0], Pointer) else None


class _GetField(AttributeTemplate):  # type: ignore[misc]
    key = Fields

    def generic_resolve(self, fields: Fields, name: str) -> Any:
        return fields.members.get(name)


def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.unpack_value(builder, signature.return_type, item_address(context, builder, signature.args, args))


def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    context.pack_value(builder, signature.args[2], args[2], item_address(context, builder, signature.args, args))
    return context.get_dummy_value()


def _get_field(context: Any, builder: Any, fields: Fields, value: Any, name: str) -> Any:
    struct = builder.bitcast(value, _struct_type(context, fields).as_pointer())
    address = cgutils.gep_inbounds(builder, struct, 0, list(fields.members).index(name))
    is_nested = isinstance(fields.members[name], Fields)
    return builder.bitcast(address, cgutils.voidptr_t) if is_nested else builder.load(address)


infer_global(operator.getitem)(_GetItem)
infer_global(operator.setitem)(_SetItem)
infer_global(len)(_Length)
infer_getattr(_GetField)
lower_builtin(operator.getitem, Pointer, types.Integer)(_get_item)
lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)(_set_item)
lower_builtin(len, Pointer)(lambda context, builder, signature, args: builder.extract_value(args[0], 1))
lower_getattr_generic(Fields)(_get_field)

if TYPE_CHECKING:

    def refer(referent: Referent) -> Referent: ...
    def keep_alive(owner: object) -> None: ...
    def skip(pointer: Array, n_items: int) -> Array: ...
    def prefetch(pointer: Array, index: int) -> None: ...
    def prefetch_to_write(pointer: Array, index: int) -> None: ...
    def word_at(pointer: Array, index: int) -> int: ...
    def local_words(count: int) -> Array: ...

else:

    @intrinsic
    def refer(typing_context, referent):
        """The reference to an array or a named tuple."""
        return reference_type(referent)(referent), lambda c, b, s, args: _make_reference(c, b, referent, args[0])

    @intrinsic
    def keep_alive(typing_context, owner):
        """Do not free an array, or a tuple of arrays, before this line. It counts as a use, and emits no code."""
        return types.none(owner), lambda context, builder, signature, args: context.get_dummy_value()

    @intrinsic
    def skip(typing_context, pointer, n_items):
        """`pointer[n_items:]`."""

        def generate(context, builder, signature, args):
            data = builder.bitcast(item_address(context, builder, signature.args, args, 0), cgutils.voidptr_t)
            return cgutils.make_anonymous_struct(
                builder, [data, builder.sub(builder.extract_value(args[0], 1), args[1])]
            )

        return pointer(pointer, types.intp), generate

    def _prefetch(to_write):
        """Ask for all of `pointer[index]` to be brought into the cache. The index need not be in range.

        A line that is fetched to be written is also taken from any other core that holds it.
        """

        def generate(context, builder, signature, args):
            item = item_address(context, builder, signature.args, args, 0)
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            use, keep_close, as_data = map(cgutils.int32_t, (int(to_write), 3, 1))
            for line in range(0, context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype)), 64):
                address = builder.gep(builder.bitcast(item, cgutils.voidptr_t), [cgutils.intp_t(line)])
                builder.call(function, [address, use, keep_close, as_data])
            return context.get_dummy_value()

        return intrinsic(lambda _, pointer, index: (types.none(pointer, types.intp), generate))

    prefetch, prefetch_to_write = _prefetch(False), _prefetch(True)

    @intrinsic
    def word_at(typing_context, pointer, index):
        """The eight bytes from `pointer[index]` on, as an int64."""

        def generate(context, builder, signature, args):
            item = item_address(context, builder, signature.args, args, 8)
            return builder.load(builder.bitcast(item, ir.IntType(64).as_pointer()), align=1)

        return types.int64(pointer, types.intp), generate

    @intrinsic(prefer_literal=True)
    def local_words(typing_context, count):
        """Room for a constant number of int64 on the stack. Where the indices are constants too, they are registers."""

        def generate(context, builder, signature, args):
            words = cgutils.alloca_once(builder, ir.ArrayType(cgutils.intp_t, count.literal_value))
            return cgutils.make_anonymous_struct(builder, [builder.bitcast(words, cgutils.voidptr_t), args[0]])

        return Pointer(types.int64)(count), generate
