import re

from hypothesis import example, given
from hypothesis import strategies as st

from toolpane.apps.model import APP_NAME
from toolpane.mcp.names import hashed_prefix, qualified, qualified_uri, split_name, split_uri

apps = st.text("a_.-", min_size=1, max_size=5).filter(APP_NAME.fullmatch) | st.from_regex(APP_NAME, fullmatch=True)
names = st.text("a_.-", min_size=1, max_size=5) | st.text(min_size=1, max_size=128)


def test_names_stay_as_clients_have_stored_them():
    assert qualified("git", "git_commit") == "git__git_commit"
    assert qualified("git", "__a__b") == "git____a__b"
    assert qualified("my.app", "files.read") == "my-app__files_read-1472cf6e6a"


@given(st.sets(st.tuples(apps, names), max_size=30))
@example(
    {("a__b", "c"), ("a", "b__c"), ("a_", "c"), ("a", "_c"), ("a.b", "c"), ("a-b", "c"), ("a", "b.c"), ("a", "b_c")}
)
@example({("a", "b.c"), ("a", qualified("a", "b.c").removeprefix("a__"))})
@example({("a" * 100, "b" * 127 + "1"), ("a" * 100, "b" * 127 + "2"), ("a", "b" * 61), ("a", "b" * 62)})
def test_each_name_is_short_safe_and_leads_back_to_one_tool(pairs):
    joined = {qualified(*pair): pair for pair in pairs}
    assert len(joined) == len(pairs)
    for name, pair in joined.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
        assert split_name(name) == pair or (split_name(name) is None and name.startswith(hashed_prefix(pair[0])))
        assert split_uri(qualified_uri(*pair)) == pair
