from xml.etree import ElementTree

import pytest

from symrepl._base.plots import rates_plot
from symrepl._base.stats import Rate, holm, mcnemar


def test_only_the_pairs_that_disagree_decide_the_exact_test():
    test = mcnemar([(True, False)] * 9 + [(False, True)] + [(True, True)] * 30 + [(False, False)] * 5)
    assert (test.pairs, test.only_first, test.only_second, test.p) == (45, 9, 1, pytest.approx(22 / 1024))
    assert mcnemar([(True, True)]).p == mcnemar([]).p == 1


def test_holm_keeps_the_order_and_never_lets_a_larger_p_come_out_smaller():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.8]) == [1, 1]


def test_a_plot_shows_labels_as_they_were_written_with_their_counts():
    svg = rates_plot("<b>Costs</b>\x00", [("$5 or $\\6", Rate(3, 4)), ("注文", Rate(0, 0))])
    texts = {element.text.strip() for element in ElementTree.fromstring(svg).iter() if element.tag.endswith("}text")}
    assert {"<b>Costs</b>", "$5 or $\\6", "注文", "3 of 4", "0 of 0"} <= texts
