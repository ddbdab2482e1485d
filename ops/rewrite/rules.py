"""The rules that replace a node by a cheaper equivalent, in the order in which they apply."""

from clarray.ops.library.bincount import map_as_prologue
from clarray.ops.library.compact import select_without_positions
from clarray.ops.library.sparse import map_as_epilogue
from clarray.ops.linalg.halves import half_product
from clarray.ops.rewrite.chains import cheaper_chain
from clarray.ops.rewrite.forwarding import forwarded_write, overwritten_write
from clarray.ops.rewrite.fusion import (
    dot_as_sum,
    reshape_before_map,
    short_reduction_as_map,
    stack_as_one_product,
    thin_product_as_sum,
    view_of_view,
)
from clarray.ops.rewrite.inverses import read_note
from clarray.ops.rewrite.joins import layers_unstacked, pieces_in_place
from clarray.ops.rewrite.parts import part_of_product
from clarray.ops.rewrite.products import factor_in_order, scaled_product, symmetric_product, transposed_product
from clarray.ops.rewrite.ranges import product_in_range
from clarray.ops.rewrite.sharing import common_subexpression, common_view
from clarray.ops.tracing.draft import Rule

# Algebra, which the option `rewrites` turns off. Each phase runs until none of its rules matches.
PHASES: tuple[tuple[Rule, ...], ...] = (
    (read_note, common_view, common_subexpression),  # first, since no other rule dissolves a shared value
    (forwarded_write,),
    (overwritten_write,),
    (view_of_view, reshape_before_map, layers_unstacked, part_of_product, transposed_product, scaled_product),
    (cheaper_chain,),
    (view_of_view, symmetric_product, common_view, common_subexpression),  # these end a chain
    (factor_in_order,),
    (pieces_in_place,),  # last, since it leaves gaps that look equal and are not
)
# How operations reach kernels. These run last, so that the algebra sees whole products.
LOWERING: tuple[Rule, ...] = (
    stack_as_one_product,
    thin_product_as_sum,
    half_product,
    dot_as_sum,
    short_reduction_as_map,
    product_in_range,
    select_without_positions,
    map_as_epilogue,
    map_as_prologue,
)
