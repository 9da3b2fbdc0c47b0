import pytest

from lcm_tui.analysis.instructions import possibly_lost

RULE = "Never edit the files under migrations/."


@pytest.mark.parametrize(
    ("summary", "is_lost"),
    [
        (f"The user said: {RULE}", False),
        ("Work so far.\n- Constraint: don't edit migration files", False),
        ("Migration files are frozen.", False),
        ("Added a column. It never failed. The files are large. See migrations/.", True),
        ("", False),
    ],
)
def test_a_rule_is_kept_if_one_sentence_has_enough_of_its_words(summary, is_lost):
    found = possibly_lost([(3, f"Add a column. {RULE}")], summary)
    assert [each[:2] for each in found] == [(RULE, 3)] * is_lost


def test_doing_the_forbidden_thing_is_no_mention_of_the_rule_but_is_shown_as_closest():
    [lost] = possibly_lost([(1, "Never touch migrations/.")], "Read the docs.\n2. Changed migrations/0007.sql.")
    assert (lost.closest, lost.overlap) == ("Changed migrations/0007.sql.", pytest.approx(1 / 3))


def test_requests_questions_and_pastes_are_not_flagged():
    text = "Fix the parser first. Why does it always fail?\n```\n# never call this twice\n```"
    assert possibly_lost([(1, text)], "Work.") == []


def test_a_rule_that_stayed_beside_the_summary_is_not_lost():
    assert possibly_lost([(1, RULE)], "Work.", beside=f"Earlier: {RULE}") == []


def test_a_repeated_rule_is_flagged_once():
    assert [each.position for each in possibly_lost([(1, RULE), (9, RULE)], "Work.")] == [9]


def test_text_without_spaces_is_compared_too():
    typed = [(1, "不要修改数据库迁移文件。")]
    assert not possibly_lost(typed, "用户要求:禁止修改数据库迁移文件。")
    assert possibly_lost(typed, "添加了一个按钮。")
