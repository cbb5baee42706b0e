"""Free text is recognised however its script separates words."""

from itertools import permutations

import polars as pl
import pytest

from hedgerow.data.columns.inference import infer_input
from hedgerow.data.inputs.tables import as_values


@pytest.mark.parametrize(
    ("words", "space", "is_text"),
    [
        ("ዛሬ እቃው በጣም ጥሩ", "\N{ETHIOPIC WORDSPACE}", True),
        ("ｼｮｳﾋﾝ ｷｮｳ ﾊｺ ｻｲｺｳ", "", True),
        ("ꆈꌠ ꁱꂷ ꉙ ꃅ", "", True),
        ("商品 今天 到了 很好", "", True),
        ("ab cd ef gh", "", False),
    ],
)
def test_phrases_need_no_ordinary_space(words, space, is_text):
    phrases = pl.Series([space.join(order) for order in permutations(words.split())])
    column, _ = infer_input("remark", as_values(phrases, "remark"), merge=True)
    assert (column.kind == "text") == is_text
