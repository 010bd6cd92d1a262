"""The visible text of HTML, and the plain texts that only look like it."""

import html
import random

import pytest

from jnovelty.text.html import has_html, visible_text
from jnovelty.text.html_layout import laid_out

PLAIN = [
    "",
    "List<string> cannot be cast to IEnumerable<object>",
    "Map<A, B> and Set<U> and Pair<P> differ",
    "is a < b, or a<b and c>d?",
    "how do I center a <div>",
    "<div> is not centred",
    "<div>s inside a <span>",
    "<div> and </div> do not match",
    "<html> and <body> are not 100% high",
    "<br>",
    "should I write <br> or <br/>?",
    "replace <br><br> with <p> everywhere",
    "why does <b>bold</b> not work?",
    "<b>bold</b> does nothing",
    "<p>one</p> is too wide",
    "<script>alert(1)</script> shows on my profile",
    "<title>Shop</title> is ignored",
    '<input type="text"><br> loses the focus',
    "<Button>Save</Button>",
    'the string "one<br>two" is escaped',
    "`one<br>two` is escaped",
    "write to Anna <anna@example.com> or see <https://example.com/a>",
    "<anna@example.com>",
    '<?xml version="1.0"?><book><title>Oaks</title><body>One<br/>two</body></book>',
    "This page is blank:\n\n<html><body><p>Hi</p></body></html>\n\nWhy?",
    "It fails on\n```\n<div>one<br>two</div>\n```",
    '<div class="a"><p>Hi</p></div>\n\nWhy is this not centred?',
    "why is this so high: <div>one<br>two</div>",
    "<!-- Describe the bug -->\nIt crashes",
    "AT&T and R&D; see ?a=1&copy=2&notice=3",
    "R&Dev;team",
    "what does &nbsp; mean?",
    "why is & shown as &amp;amp;?",
    "I <3 you >_<",
    "hi &#" + "9" * 5000 + ";",
]


@pytest.mark.parametrize("text", PLAIN, ids=lambda text: text[:30])
def test_a_plain_text_is_unchanged(text):
    assert visible_text(text) == text
    assert not has_html(text)


@pytest.mark.parametrize(
    ("markup", "seen"),
    [
        ("<p>one\n  <b>t</b>wo</p>\n\n<p>three</p>", "one two\nthree"),
        ("<P> one </P>", "one"),
        ("<p>one", "one"),
        ("<span>one</span>", "one"),
        ("Hello,<br><br>one<br />\ntwo", "Hello,\n\none\ntwo"),
        ("one <b>two</b><br>three", "one two\nthree"),
        ("one<div>two<br></div><div><br></div><div>three</div>", "one\ntwo\n\nthree"),
        ("<ul><li>one<li>two</ul>", "one\ntwo"),
        ("<table><tr><th>a<td><p>b</p></td></tr>\n<tr><td>c<td>d<br>e</table>", "a b\nc d\ne"),
        ("<pre>one\ntwo</pre><p>three\nfour</p>", "one\ntwo\nthree four"),
        (
            "\ufeff<!DOCTYPE html><title>a</title><style>b{}</style><p>one<script>1<2</script>",
            "one",
        ),
        ("<p>one<!-- <p>a</p> --><![if !vml]> two<![endif]><o:p>&nbsp;</o:p></p>", "one two"),
        ("<html><body></body></html>one", "one"),
        ('<div style="DISPLAY: none"><div>a</div>b</div>one\vtwo', "one two"),
        ("<p hidden>a<p>one<img hidden> two", "one two"),
        ('<div style="opacity:0.9" class="hidden" title="display:none">one</div>', "one"),
        ('<div style="display:none">never closed', "never closed"),
        ('<p><a title="a > b" href=x>one</a><img alt="<logo.png>"></p>', "one"),
        ('<p><a href="x>one</a> two</p>', "one two"),
        ("<p>&lt;b&gt; caf&eacute; &#x41;&#66; &amp;lt; &notice</p>", "<b> café AB &lt; &notice"),
        ("I can&#39;t pay &amp; go\nnow", "I can't pay & go\nnow"),
        (
            "<p>List<string> to <a@example.com>, a<b c>d</p>",
            "List<string> to <a@example.com>, a<b c>d",
        ),
        ("<p>a <script> or <!-- or <![x one</p>", "a <script> or <!-- or <![x one"),
        ("<div>" * 3000 + "one" + "</div>" * 3000, "one"),
        (
            "<p>a</p><blockquote>b<br>c<blockquote>d</blockquote>e</blockquote>f",
            "a\n> b\n> c\n> d\n> e\nf",
        ),
        ('<p>a</p><div class="yahoo_quoted"><div>b</div></div>c', "a\n> b\nc"),
        (
            '<div class="gmail_quote">a wrote:<blockquote>b</blockquote>c</div>',
            "> a wrote:\n> b\nc",
        ),
        ('<p>a</p><hr><div id="divRplyFwdMsg">From: b</div><div>c</div>', "a\n> From: b\n> c"),
    ],
    ids=lambda text: text[:30],
)
def test_html_gives_what_a_reader_sees(markup, seen):
    assert visible_text(markup) == seen
    assert has_html(markup)


@pytest.mark.parametrize(
    "unit", [" ", "<", "<!--", "&", "&#1", "<a ", '<a x="', "<a '", "<style>", "</i>", "\n "]
)
def test_a_long_run_of_broken_markup_hides_no_word(unit):
    assert visible_text(f"<p>one {unit * (100_000 // len(unit))}<br>two</p>").endswith("two")


def test_a_tag_may_have_any_number_of_attributes():
    attributes = " ".join(f"a{number}=1" for number in range(25_000))
    assert visible_text(f"<p {attributes}>one</p>") == "one"


def _random_element(rng, depth):
    """Return some well-formed HTML, and the words that it shows."""
    if depth == 0:
        word = rng.choice(["oak", "a<b", "R&D;", "<div>", "&amp;", "café", "卡", '"x"', "<!--"])
        return f" {html.escape(word)} ", [word]
    children = [_random_element(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))]
    inner = rng.choice(["", "<br>", "<!-- note -->", "\n"]).join(child for child, _ in children)
    name = rng.choice(["div", "span", "b", "blockquote", "pre", "section"])
    if rng.random() < 0.15:
        return f'<{name} style="display:none">{inner}</{name}>', []
    return f"<{name} id=a>{inner}</{name}>", [word for _, words in children for word in words]


def test_random_pages_show_their_visible_words_in_order():
    rng = random.Random(0)
    for _ in range(300):
        markup, words = _random_element(rng, depth=4)
        shown = visible_text(f"<div>{markup}</div>").split()
        assert [word for word in shown if word != ">"] == words, markup


def test_random_broken_markup_never_raises_and_keeps_the_words_after_it():
    rng = random.Random(0)
    scraps = [
        *"<>&\"'=/ \n\0\v",
        *("<p>", "</p>", "<div", "<td>", "</table>", "<blockquote>", "</blockquote>", "<br>"),
        *("<!--", "-->", "<![", "<script>", "</script>", "<b hidden>", "</b>", "&#0;", "&#xD800;"),
    ]
    for _ in range(2000):
        text = "".join(rng.choices(scraps, k=rng.randrange(12))) + " oak"
        assert visible_text(text).endswith("oak"), text
        assert laid_out(text).encode().endswith(b"oak"), text
        assert has_html(text) or visible_text(text) == text


def test_a_whole_message_that_was_escaped_is_read_as_html():
    assert visible_text("&lt;p&gt;It broke.&lt;/p&gt;&lt;p&gt;Thanks&lt;/p&gt;").split() == [
        *("It", "broke.", "Thanks")
    ]
