import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.patterns import cache_product, one_pattern
from support.rule_checks import check, check_resize

RULE = "matmul_operands"


@given(st.integers(1, 3), st.integers(2, 4), st.integers(1, 3), *[st.booleans()] * 3)
def test_heads_that_share_a_cache(groups, repeats, rows, keys, scaled, heads_first):
    shape = [1, groups, 160, 32] if heads_first else [1, 160, groups, 32]
    options = {"keys": keys, "rows": rows, "scaled": scaled, "heads_first": heads_first}
    fast, plain = check(one_pattern(cache_product, shape, repeats, **options), RULE)
    assert "BROADCAST_TO" in {node.name for node in fast.delegation().nodes if node.removed}
    check_resize(fast, plain, [shape[::-1]])


@pytest.mark.parametrize("keys", [True, False])
def test_a_cache_is_read_where_it_is(keys):
    fast, _ = check(one_pattern(cache_product, [1, 2, 160, 32], 1, keys=keys), RULE)
    assert {node.name for node in fast.delegation().nodes if not node.removed} == {
        "TANH",
        "BATCH_MATMUL",
    }


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ([1, 2, 16, 32], {}),
        ([1, 160, 2, 32], {"heads_first": False}),
        ([1, 2, 160, 32], {"rows": 160}),
    ],
)
def test_where_no_large_copy_would_be_saved(shape, options):
    check(one_pattern(cache_product, shape, 1, keys=True, **options), RULE, fires=False)
