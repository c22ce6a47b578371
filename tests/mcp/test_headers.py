from base64 import b64encode

import pytest

from toolpane.mcp.headers import _agrees


@pytest.mark.parametrize(("text", "agrees"), [("5", True), ("5.0", True), ("\N{ARABIC-INDIC DIGIT FIVE}", False)])
def test_a_number_in_a_header_has_only_the_digits_that_a_proxy_reads(text, agrees):
    assert _agrees(b"=?base64?%b?=" % b64encode(text.encode()), 5) is agrees
