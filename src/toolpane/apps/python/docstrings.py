"""Splits a docstring into the descriptions of its parameters and all of its other text."""

import re
from textwrap import indent

import docstring_parser
from docstring_parser import DocstringStyle

_HEADING = r"(?:Args|Arguments|Parameters|Params|(?:Keyword|Other) (?:Args|Arguments|Parameters))"
_INDENTED = r"(?:\n+[ \t]+\S.*)"
# For each style: a section of parameters, and the heading under which the library reads its entries.
_SECTIONS = {
    DocstringStyle.GOOGLE: (rf"^{_HEADING}:[ \t]*({_INDENTED}+)", "Args:"),
    DocstringStyle.NUMPYDOC: (
        # An entry is a name with a type, or one with an indented description. Anything else is prose.
        rf"^{_HEADING}\n-{{3,}}[ \t]*((?:\n+[\w*]+(?:, ?[\w*]+)*(?: ?:.*{_INDENTED}*|{_INDENTED}+))+)",
        "Parameters\n----------",
    ),
    DocstringStyle.REST: (rf"^(:(?:param|parameter|arg|argument|key|keyword|type) [^:\n]+:.*{_INDENTED}*)\n?", ""),
    DocstringStyle.EPYDOC: (rf"^(@(?:param|keyword|type) [^:\n]+:.*{_INDENTED}*)\n?", ""),
}
_SHORT_RETURNS = re.compile(r"^(?:Returns:[ \t]*\n[ \t]+(?=.*(?:\n\n|\n?\Z))|[:@]returns?: *)", re.MULTILINE)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The tool's description, and that of each parameter. Only the parameters' own entries leave the description."""
    described: dict[str, str] = {}
    # Under a heading on the docstring's very first line, the entries have lost their indentation.
    text = re.sub(rf"\A({_HEADING}:)((?:\n\S.*)(?:\n.+)*)", lambda hit: hit[1] + indent(hit[2], "    "), text)
    for style, (pattern, heading) in _SECTIONS.items():
        if not (sections := re.findall(pattern, text, re.MULTILINE)):
            continue
        try:
            entries = [each for part in sections for each in _entries(f"-\n\n{heading}{part}", style)]
        except docstring_parser.ParseError:
            continue  # it stays in the description, where a model still reads it
        described |= entries
        text = re.sub(pattern, "", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", _SHORT_RETURNS.sub("Returns: ", text)).strip(), described


def _entries(section: str, style: DocstringStyle) -> list[tuple[str, str]]:
    parameters = docstring_parser.parse(section, style).params
    return [
        (name.strip(), each.description) for each in parameters if each.description for name in each.arg_name.split(",")
    ]
