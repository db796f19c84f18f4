import pytest

from symrepl._base.text import abridge, decode, one_line, shorten, stem


def test_a_shortened_text_marks_each_cut_end():
    text = "abcdefghijklmnopqrstuvwxyz"
    assert [shorten(text, 6, around) for around in (0, 12, 25)] == ["abcde…", "…lmno…", "…vwxyz"]
    assert (shorten(text, 26), one_line(" a\n\n b ")) == (text, "a b")


def test_an_abridged_text_keeps_both_ends_within_its_bytes():
    short = abridge("start " + "東" * 500 + " end", 90)
    assert (short.startswith("start 東"), short.endswith("東 end"), len(short.encode()) < 130) == (True, True, True)


def test_forms_of_a_word_share_a_stem():
    assert stem("cancelled") == stem("cancels") != stem("candle")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["é", "id,input\n1,café", "naïve — “so” €5", ""])
def test_text_is_read_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize("data", [bytes(range(256)), "no mark".encode("utf-16-le")])
def test_other_bytes_are_no_text(data):
    assert decode(data) is None
