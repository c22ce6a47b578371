from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from toolpane.web.markdown import MAX_RENDERED, to_html

PIECES = ["[a](", "![a](", ")", "<", ">", "https://a.example", "javascript:x", "data:image/png;,", "//a", '"', "\n"]
PIECES += ["<img src=x>", "<script>", "```", "|a|\n|-:|\n", " onclick=x ", "&#106;", "*", "> ", "- ", "[a]: ", "[a]"]
TAGS = "p br a em strong s code pre ul ol li blockquote hr h1 h2 div table thead tbody tr th td"


class Check(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        assert set(dict(attributes)) <= {"href", "title", "target", "rel", "class", "tabindex", "start"}
        assert dict(attributes).get("href", "").startswith("https://") or not dict(attributes).get("href")


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_text_runs_or_loads_anything(text):
    Check().feed(to_html(text))


def test_an_image_is_a_link_and_other_schemes_stay_text():
    assert ">Plan</a>" in to_html("![Plan](https://a.example/plan.png)")
    assert to_html("[a](javascript:x) [b](/logout)") == "<p>[a](javascript:x) [b](/logout)</p>\n"


def test_the_end_of_a_very_long_reply_is_kept_as_text():
    assert to_html("a" * MAX_RENDERED + "<b>").endswith("<pre>&lt;b&gt;</pre>")
