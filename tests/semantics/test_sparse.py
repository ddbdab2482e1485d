"""Sparse arrays behave as SciPy's do. They are compositions, so most of this runs on the interpreter."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
from support import assert_same, is_since, output_of, quick, sample

import clarray as ca
import clarray.scipy.sparse as sp
from clarray.scipy.sparse import _products

on_interpreter = pytest.mark.usefixtures("interpreted")
needs_vectors = pytest.mark.skipif(not is_since(scipy, "1.15.0"), reason="older SciPy indexes no array by one number")


def skip_on_old_scipy(reason):
    if not is_since(scipy, "1.15.0"):
        pytest.skip(f"older SciPy {reason}")


FORMATS = ["csr", "csc", "coo", "dia"]
CLASSES = [f"{format}_{kind}" for format in FORMATS for kind in ("array", "matrix")]

OPERATIONS = """
a.T; a.transpose(copy=True); a.copy(); -a; abs(a); round(a / 7); a.real; a.imag; a.conj(); a.astype("complex64")
a.tocsr(); a.tocsc(); a.tocoo(); a.todia(); a.toarray(); a.todense(); a.reshape(10, 3); a.reshape((2, -1), order="F")
a + b; a - b; a - a; b.T - a.T; a + a; a + 0; 0 - a; a + d; d - a; a - d[0]; sum([a, b, a])
a * 2; 2.5 * a; a / 4; a.multiply(b); a.multiply(d); a.multiply(d[0]); a.multiply(d[:, :1]); a / (d * d + 1)
a.power(2); a.tanh(); abs(a).sqrt(); a.maximum(b); a.minimum(0); a.maximum(d); a > 1; a != b; a < b; a > d
a @ d[0]; a @ d.T; a @ d[:1].T; d[:, 0] @ a; d.T @ a; a.dot(d[0]); a @ b.T; a.T @ b; a @ [1, 2, 3, 4, 5, 6]
a.sum(); a.sum(0); a.sum(axis=-1, dtype="f"); a.mean(); a.mean(1); a.tocoo().max(); a.tocsc().min()
(a > 0).sum(); a.count_nonzero()
a.diagonal(); a.diagonal(2); a.diagonal(-3); a.diagonal(9); a.trace(1); a.tocsr().nonzero(); a.nnz; a.shape; a.ndim
(a @ a.T) ** 2; (a @ a.T) * (b @ a.T); sp.kron(a, b); sp.kron(a, d, "csr"); sp.kronsum(a @ a.T, b.T @ b)
sp.tril(a); sp.triu(a, 1, "csc"); sp.find(a); sp.hstack([a, b]); sp.vstack([a, b], dtype="f"); sp.block_diag([a, b])
sp.bmat([[a, None], [b, a]]); sp.block_array([[None, a], [b.T, None]], format="csr"); sp.isspmatrix_csr(a)
sp.csr_array(a); sp.coo_matrix(a, dtype="f"); sp.csc_array(d); type(a)((3, 0)); type(a)((5, 6)) @ d[0]; a * 0 @ b.T
"""
KEYS = """
1:4; ::2; ::-1; 3:1; :, 2:5; 1:, ::2; :, ::-2; [3, 0, 3, -1]; :, [5, 0, 5]; 2, 3; -1, -2; ..., 1:3; [0, 4], [1, 5]
np.ix_([4, 1], [0, 5, 2]); np.arange(5) % 2 == 0; 1:3, np.arange(6) > 3; 2; :, 1; [1, 2], 3; 0, [1, 2]; []
"""
CONSTRUCTIONS = """
sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(5, 7)); sp.diags_array(v); sp.diags(v, -2, format="csr")
sp.diags([v, v[1:]], [0, 1], dtype="f"); sp.spdiags([v, v], [1, -2], 6, 4); sp.eye_array(4); sp.eye_array(3, 5, k=-1)
sp.eye(4, k=2, dtype=int, format="csc"); sp.identity(3, format="coo"); sp.eye_array(0); sp.csr_matrix(v)
sp.csr_array((v, ([0, 2, 0, 0], [1, 1, 1, 0]))); sp.csc_array((v, ([0, 2, 0, 0], [1, 1, 1, 0])), shape=(4, 4))
sp.csr_array((v, [1, 1, 0, 2], [0, 3, 3, 4])); sp.csc_matrix((v, [1, 1, 0, 2], [0, 2, 3]), (3, 2)); sp.coo_array(v)
"""


def cases(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def dense(seed):
    return np.round(sample((5, 6), seed=seed) * 3) * (sample((5, 6), seed=seed + 9) > 0)


def with_duplicates(kind, seed):
    """SciPy's, with each element stored as two entries in no order where the format allows."""
    entries = scipy.sparse.coo_array(dense(seed))
    rows, columns, values = (np.tile(each, 2)[::-1] for each in (entries.row, entries.col, entries.data / 2))
    if kind[:3] in ("coo", "dia"):
        return getattr(scipy.sparse, kind)(scipy.sparse.coo_array((values, (rows, columns)), (5, 6)))
    major, minor, count = (rows, columns, 5) if kind[:3] == "csr" else (columns, rows, 6)
    order = np.argsort(major, kind="stable")
    indptr = np.searchsorted(major[order], np.arange(count + 1))
    return getattr(scipy.sparse, kind)((values[order], minor[order], indptr), (5, 6))


def assert_like(got, expected, note=""):
    if scipy.sparse.issparse(expected):
        assert isinstance(got, sp.spmatrix if scipy.sparse.isspmatrix(expected) else sp.sparray), note
        assert got.format == expected.format or expected.format in ("bsr", "dia"), note
        assert_same(got.toarray(), expected.toarray(), ulps=4, note=note)
        got.to_scipy().tocsr().check_format()
    elif isinstance(expected, np.matrix):
        assert type(got) is np.matrix, note
        assert_same(ca.asarray(got), expected, ulps=8, scale=1, note=note)
    elif isinstance(got, ca.Array):
        assert_same(got, expected, ulps=8, scale=1, note=note)
    else:
        np.testing.assert_equal(np.asarray(got), np.asarray(expected), note)


@on_interpreter
@pytest.mark.parametrize("kind", quick(CLASSES, "csr_array", "csc_matrix", "coo_array"))
def test_operations(kind):
    if kind == "coo_array":
        skip_on_old_scipy("converts COO to CSR in order to scale it")
    for text in cases(OPERATIONS):
        theirs = {"a": with_duplicates(kind, 0), "b": with_duplicates("csr" + kind[3:], 1), "d": dense(2)}
        ours = {name: getattr(sp, type(each).__name__, ca.asarray)(each) for name, each in theirs.items()}
        assert_like(eval(text, {"sp": sp, **ours}), eval(text, {"sp": scipy.sparse, **theirs}), text)


@on_interpreter
@needs_vectors
@pytest.mark.parametrize("kind", CLASSES[:4])
def test_indexing(kind):
    for text in cases(KEYS):
        key, theirs = eval(f"np.s_[{text}]"), with_duplicates(kind, 0)
        ours = getattr(sp, kind)(theirs)
        assert_like(ours[key], theirs[key], text)
        with warnings.catch_warnings(action="ignore", category=sp.SparseEfficiencyWarning):
            theirs.sum_duplicates()
            ours[key] = theirs[key] = 7
        assert_like(ours, theirs, text)


@on_interpreter
def test_construction():
    skip_on_old_scipy("may leave duplicates unsummed")
    for text in cases(CONSTRUCTIONS):
        v = np.array([1.0, 2, 0, 4])
        got, expected = eval(text, {"sp": sp, "v": ca.asarray(v)}), eval(text, {"sp": scipy.sparse, "v": v})
        assert_like(got, expected, text)
        assert (got.nnz, got.format) == (expected.nnz, expected.format), text


@pytest.mark.thorough
def test_assembly_on_the_device(budgets, rng):
    rows, columns = rng.integers(0, 40, (2, 1500))
    values = np.round(sample(1500) * 4)
    ours = sp.csr_array((ca.asarray(values), (ca.asarray(rows), ca.asarray(columns))), shape=(40, 41))
    theirs = scipy.sparse.csr_array((values, (rows.astype("i"), columns.astype("i"))), shape=(40, 41))
    assert_same([ours.data, ours.indices, ours.indptr], [theirs.data, theirs.indices, theirs.indptr])


@pytest.mark.thorough
def test_compositions_on_the_device(budgets):
    for text in ["a - b.T", "a @ b", "a[5:40].T.tocsr()", "a[[3, 1]]", "a.diagonal()", "sp.kron(a[:2], sp.eye(3))"]:
        theirs = {name: scipy.sparse.csr_array(np.round(sample((60, 60), seed=ord(name)) / 2)) for name in "ab"}
        ours = {name: sp.csr_array(each) for name, each in theirs.items()}
        assert_like(eval(text, {"sp": sp, **ours}), eval(text, {"sp": scipy.sparse, **theirs}), text)


@on_interpreter
def test_a_product_of_sparse_matrices_is_made_in_bands(monkeypatch):
    monkeypatch.setattr(_products, "_TERMS_AT_ONCE", 7)
    a = with_duplicates("csr_array", 0)
    assert_like(sp.csr_array(a) @ a.T, a @ a.T)


@on_interpreter
@pytest.mark.parametrize("kind", CLASSES[:6])
def test_methods_that_work_in_place(kind):
    for text in ["a.sum_duplicates()", "a.data[::3] = 0; a.eliminate_zeros()", "a.setdiag([8, 9], 1)", "a *= 3"]:
        theirs = with_duplicates(kind, 0)
        ours = getattr(sp, kind)(theirs)
        exec(text, {"a": ours})
        with warnings.catch_warnings(action="ignore"):
            exec(text, {"a": theirs})
        assert_like(ours, theirs, text)


@on_interpreter
def test_dense_results_have_the_order_asked_for():
    a = sp.csr_matrix(dense(0))
    assert [each.flags.f_contiguous for each in (a.todense(), a.todense("F"), a.toarray("F"))] == [False, True, True]


@on_interpreter
def test_a_transpose_shares_values_and_a_copy_does_not():
    a = sp.csr_array(dense(0))
    turned, twin, x = a.T, copy.deepcopy(a), np.arange(5.0)
    before = turned @ x
    a.data *= 2
    assert_same([before, turned @ x, twin.T @ x], [x @ dense(0), 2 * x @ dense(0), x @ dense(0)])


@on_interpreter
@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix"])
@pytest.mark.parametrize(
    "text",
    [
        "a.sort_indices()",
        "a[0, 2] = a[2, 0] = 7",
        "a.setdiag([8])",
        "a.tocoo().data[:] = 1",
        "a.tocoo(False).data[0] = 9",
    ],
)
def test_the_same_arrays_are_shared_as_in_scipy(kind, text):
    if "tocoo()" in text:
        skip_on_old_scipy("shares other arrays in tocoo")
    results = []
    for module in (sp, scipy.sparse):
        a = getattr(module, kind)((np.arange(1.0, 5), np.int32([2, 0, 1, 0]), np.int32([0, 2, 3, 4])))
        data, turned = a.data, a.T
        turned @ np.ones(3)
        exec(text, {"a": a})
        data *= 2
        results.append([a.data, a.indices, turned @ np.arange(3.0)])
    assert_same(*results)


@on_interpreter
def test_stored_zeros_carry_infinities_into_products():
    skip_on_old_scipy("drops stored zeros in some products")
    x = np.array([np.inf, 1, np.nan])
    for format in FORMATS:
        theirs = getattr(scipy.sparse, f"{format}_array")(scipy.sparse.diags_array([0.0, 2, 0]))
        ours = getattr(sp, f"{format}_array")(theirs)
        assert_same([ours @ x, x @ ours, ours @ np.c_[x, x]], [theirs @ x, x @ theirs, theirs @ np.c_[x, x]])


@on_interpreter
@pytest.mark.parametrize("nan", [np.nan, complex(1, np.nan)])
def test_extremes_of_two_sparse_arrays_with_nans(nan):
    a, b = np.array([[nan, 2, 0, nan, -1, 0]]), np.array([[2, nan, nan, 0, nan, -1]])
    for name in ("maximum", "minimum"):
        got, expected = (getattr(each.csr_array(a), name)(each.csc_array(b)) for each in (sp, scipy.sparse))
        assert_like(got, expected)


@on_interpreter
def test_an_edge_that_is_listed_twice_counts_once_in_products():
    edges, weights = sp.coo_array(([True] * 3, ([0, 0, 1], [1, 1, 0]))), np.array([[1.0, 2], [3, 4]])
    plain = np.array([[0.0, 1], [1, 0]])
    got = [edges * weights, edges @ sp.csr_array(weights), sp.csc_array(weights) @ edges, sp.kron(edges, weights)]
    assert_same(
        [each.toarray() for each in got], [plain * weights, plain @ weights, weights @ plain, np.kron(plain, weights)]
    )


@on_interpreter
def test_scipys_formats_are_sparse_arrays_too():
    assert isinstance(scipy.sparse.lil_array((2, 2)), sp.sparray)
    assert not isinstance(scipy.sparse.lil_array((2, 2)), sp.spmatrix | sp.csr_array)


@on_interpreter
def test_the_padding_of_diagonals_never_becomes_entries():
    with pytest.raises(ValueError, match="inconsistent shapes"):
        sp.dia_array(sp.dia_array((np.ones((1, 5)), [0]), (2, 2)), shape=(5, 5))


@on_interpreter
@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_array"])
@pytest.mark.parametrize("dtype", ["int8", "bool"])
def test_duplicates_that_overflow_add_up_in_scipys_types(kind, dtype):
    skip_on_old_scipy("adds up duplicates in other types")

    def names(module):
        places = [([0, 0, 1], [0, 0, 1])] if kind == "coo_array" else [[0, 0, 1], [0, 2, 3]]
        a = getattr(module, kind)((np.array([100, 100, 3]).astype(dtype), *places))
        return {"sp": module, "a": a, "b": module.csr_array([[1.5, 0], [1, 2]]), "d": np.ones((2, 2))}

    texts = "a.sum(); a.sum(0); a.sum(1); a + a; a + b; b - a; a * b; a @ b; a + d; a * d; a @ d; a.maximum(b)"
    texts += "; d + a; a - d; d - a; a + d.astype('f2'); a - d.astype('f2')"
    for text in f"{texts}; sp.kron(a, b); sp.kron(b, a); sp.kron(a, b, 'csr')".split("; "):
        assert_like(eval(text, names(sp)), eval(text, names(scipy.sparse)), text)


MALFORMED = [
    (([1.0, 2], [0, 3], [0, 1, 2]), "indices must be < 3"),
    (([1.0, 2], [0, 2**32], [0, 1, 2]), "indices must be < 3"),
    (([1.0, 2], [0, -1], [0, 1, 2]), "indices must be >= 0"),
    (([1.0, 2], [0, 1], [0, 9, 2]), "non-decreasing"),
    (([1.0, 2], [0, 1], [0, 2**31, 0]), "non-decreasing"),
    (([1.0, 2], [0, 1], [0, 0, -1]), "non-decreasing"),
    (([1.0, 2], [0, 1], [1, 1, 2]), "should start with 0"),
    (([1.0, 2], [0, 1], [0, 1, 3]), "Last value of index pointer"),
    (([1.0, 2], [0, 1], [0, 2]), "index pointer size 2 should be 3"),
    (([1.0], [0, 1], [0, 1, 2]), "same size"),
    (([[1.0, 2]], [0, 1], [0, 1, 2]), "1-D"),
    (([1.0, 2], ([0, 2], [0, 1])), "axis 0 index 2 exceeds matrix dimension 2"),
    (([1.0, 2], ([0, 1], [0, -1])), "negative axis 1 index: -1"),
    (([1.0, 2], ([0, 1], [0])), "same length"),
]


@on_interpreter
@pytest.mark.parametrize(("parts", "message"), MALFORMED)
def test_malformed_indices_are_refused(parts, message):
    with pytest.raises(ValueError, match=message):
        sp.csr_array(parts, shape=(2, 3))
    a = sp.csr_array(np.eye(2, 3)) if len(parts) == 3 else sp.coo_array(np.eye(2, 3))
    for name, part in zip(("data", "indices", "indptr") if len(parts) == 3 else ("data", "coords"), parts, strict=True):
        setattr(a, name, part)
    for use in ["a @ [1.0, 2, 3]", "a.T", "a.toarray()", "a[0:1]", "a + a", "a.to_scipy()", "a.tolil()"]:
        with pytest.raises(ValueError, match=message):
            eval(use)


@on_interpreter
def test_a_write_to_the_indices_is_checked_before_the_next_product():
    a, x = sp.csr_array(np.eye(3)), ca.asarray([1.0, 2, 3])
    before, turned = a @ x, a.T
    a.indices[1:][0] = 10**9
    for each in (a, turned):
        with pytest.raises(ValueError, match="indices must be < 3"):
            each @ x
    a.indices[1] = 2
    assert_same([before, a @ x], [np.array([1.0, 2, 3]), np.array([1.0, 3, 3])])


@on_interpreter
@pytest.mark.parametrize(
    "text",
    cases("""
    a @ np.ones(5); a @ a; a + a.T; a + 1; a @ 2; a[5]; a[:, [6]]; a[1, 2, 3]; a.sum(2); a.sum(1.5); len(a); bool(a)
    a.asformat("x"); a.reshape(7, 7); a.power(0); a.setdiag(1, 6); a.multiply(np.ones(5)); a.nothing; sp.nothing
    sp.csr_array(3); sp.coo_array((-1, 2)); sp.diags([[1.0, 2]], [0], (4, 4)); sp.hstack([a, a.T]); sp.kronsum(a, a)
    sp.diags_array([[1.0, 2]], offsets=[1.5]); sp.coo_matrix([[[1]]])
    """),
)
def test_errors_are_scipys(text):
    if text == "sp.csr_array(3)":
        skip_on_old_scipy("raises another error for a scalar")
    with pytest.raises(Exception) as expected:
        eval(text, {"np": np, "sp": scipy.sparse, "a": scipy.sparse.csr_array(dense(0))})
    with pytest.raises(expected.type):
        eval(text, {"np": np, "sp": sp, "a": sp.csr_array(dense(0))})


@on_interpreter
def test_scipys_arrays_and_numpys_mix_with_ours():
    theirs = scipy.sparse.csr_array(dense(0))
    ours = sp.csr_array(theirs.tolil())
    assert_like(ours - 3 * theirs, -2 * theirs)
    assert_like(3 * theirs - ours, 2 * theirs)
    assert_like(theirs @ ours.T, theirs @ theirs.T)
    array, matrix = theirs[:, :5], scipy.sparse.csr_matrix(theirs[:, 1:])
    assert_like(array * sp.csr_matrix(matrix), array * matrix)
    assert_like(matrix * sp.csr_array(array), matrix * array)
    assert_like(dense(1) @ ours.T, dense(1) @ theirs.T)
    assert_like(np.float64(2) * ours * ca.asarray(2.0), 4 * theirs)


@on_interpreter
def test_other_names_and_methods_are_counted_fallbacks():
    theirs = scipy.sparse.csr_array(dense(0))
    a = sp.csr_array(theirs)
    with pytest.warns(ca.HostFallbackWarning), ca.profile() as profile:
        assert_same(a.argmax(axis=1), theirs.argmax(axis=1))
        assert isinstance(sp.random_array((3, 4), density=0.5), sp.coo_array)
        lists, keyed = sp.lil_array(a), a.todok()
        assert sp.csgraph.connected_components(sp.eye_array(3).tocsr())[0] == 3
        a.resize(2, 3)
    assert profile.fallbacks == 6
    assert isinstance(lists, sp.lil_array)
    assert_like(sp.csr_array(keyed), theirs)
    assert_like(sp.csr_array(lists), theirs)
    assert_like(a, theirs[:2, :3])
    with ca.config(fallback="raise"), pytest.raises(ca.HostFallbackWarning, match="tobsr"):
        a.tobsr()
    assert set(scipy.sparse.__all__) <= set(dir(sp))


@on_interpreter
@pytest.mark.parametrize("kind", CLASSES)
def test_pickles_name_public_paths(kind):
    theirs = with_duplicates(kind, 0)
    stored = pickle.dumps(getattr(sp, kind)(theirs))
    assert b"sparse._" not in stored
    assert_like(pickle.loads(stored), theirs)


def test_importing_clarray_does_not_import_sparse_arrays():
    assert output_of("import sys, clarray; print([name for name in sys.modules if 'scipy.sparse' in name])") == "[]"
