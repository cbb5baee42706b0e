from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.compiled.hashing import count_others_equal


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5) | st.integers(2**64 - 3, 2**64 - 1) | st.integers(0, 2**64 - 1), max_size=200))
def test_each_word_is_told_how_many_others_equal_it(words):
    counts = Counter(words)
    assert count_others_equal(np.array(words, np.uint64)).tolist() == [counts[word] - 1 for word in words]
