import itertools

import pytest

from symrepl._runner.parallel_map import map_items


@pytest.mark.parametrize("workers", [1, 2])
def test_results_keep_their_order_and_few_items_are_drawn_ahead(workers):
    numbers = itertools.count()
    results = map_items(hex, numbers, workers=workers)
    assert list(itertools.islice(results, 5)) == ["0x0", "0x1", "0x2", "0x3", "0x4"]
    assert next(numbers) <= 5 + 2 * workers
    results.close()
