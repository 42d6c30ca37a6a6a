import random
from itertools import pairwise

from asyncengine.views.alignment import align, common_subsequence


def longest_by_table(old, new):
    row = [0] * (len(new) + 1)
    for item in old:
        previous = row[:]
        for at, other in enumerate(new):
            row[at + 1] = previous[at] + 1 if item == other else max(row[at], previous[at + 1])
    return row[-1]


def assert_common(pairs, old, new):
    assert all(old[left] == new[right] for left, right in pairs)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(pairs))


def test_the_subsequence_is_the_longest_and_the_stretches_cover_both_sides():
    rng = random.Random(3)
    for _ in range(500):
        old, new = (rng.choices("abcd", k=rng.randrange(12)) for _ in range(2))
        pairs = common_subsequence(old, new)
        assert_common(pairs, old, new)
        assert len(pairs) == longest_by_table(old, new)
        stretches = list(align(old, new))
        assert sorted([at for each in stretches for at in each.removed] + [a for a, _ in pairs]) == [
            *range(len(old))
        ]
        assert sorted([at for each in stretches for at in each.added] + [b for _, b in pairs]) == [
            *range(len(new))
        ]


def test_long_repetitive_input_still_lines_up():
    # 200 million pairs are equal here.
    old, new = ["x", *"ab" * 10_000, "y"], ["z", *"ab" * 10_000, "w"]
    pairs = common_subsequence(old, new)
    assert_common(pairs, old, new)
    assert len(pairs) == 20_000
