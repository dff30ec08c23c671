from duplicates import repeated


def test_each_repeat_is_named_once_in_order():
    assert repeated(["b", "a", "a", "c", "b", "a"]) == ["b", "a"]


def test_nothing_repeats():
    assert repeated([]) == repeated([3, 1, 2]) == []
