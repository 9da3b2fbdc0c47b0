from lcm_tui.text.ranking import Terms, rank


def test_a_term_matches_whole_words_with_any_ending():
    assert Terms(["running", "copy"]).count("Run, runs, rerun, runway; copied COPIES cop_out").counts == (2, 3)


def test_rare_terms_repeats_and_short_texts_come_first():
    texts = ["the cat", "the the dog", "the bird", "nothing", "the bird sat on a very long branch"]
    ranked = rank(list(map(Terms(["the", "bird"]).count, texts)))
    assert [each.place for each in ranked] == [2, 4, 1, 0]
    assert [each.coverage for each in ranked[:2]] == [1, 1]
    assert 0 < ranked[2].coverage < 0.5
