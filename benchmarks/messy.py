"""Measure false alarms on BANKING77 texts as people send them: python benchmarks/messy.py

The templates are model-written.
"""

import html
import json
import re
import string

import numpy as np
from common import known_classes, table

import jnovelty

HTML = (
    "<!DOCTYPE html><html><head><title></title><style>p {{margin: 0}}</style></head><body><table "
    'width="600"><tr><td class="main">{}</td></tr></table></body></html>',
    '<div class="WordSection1"><p class="MsoNormal"><span lang="EN-GB">{}<o:p></o:p></span></p>'
    '<p class="MsoNormal"><o:p>&nbsp;</o:p></p></div>',
    '<p><font face="Verdana">{}</font><!-- form 7 --></p><img src="cid:logo" alt="">',
)
SIGNED = (
    "Good afternoon,\n\n{}\n\nYours faithfully,\nA. Customer\nExample plc\n+44 20 7946 0001",
    "Dear Support Team,\n{}\nThank you in advance.\n\nAccount Holder",
    "{}\n\n-- \nAccount Holder | Example Florists\nholder@example.com",
    "Hi there\n\n{}\n\nAll the best\nHolder\n\nGet Outlook for Android",
    "{}\n\nAccount Holder\nSenior Buyer, Example Foods\nM: 07700 900000",
    "Hey! {} Many thanks, Account Holder",
)
QUOTED = (
    "{}\n\nOn Mon, 3 Mar 2025 at 09:12, Example Bank <help@example.com> wrote:\n> Our branches "
    "close early on Friday.\n> We are sorry for any trouble.",
    "{}\n\n-----Original Message-----\nFrom: Example Bank\nSent: Monday, March 3, 2025\nTo: "
    "Holder\nSubject: Our spring newsletter\n\nRead about our new savings plans.",
    "{}\n\nFrom: Example Bank <help@example.com>\nDate: 3 March 2025\nSubject: Survey\n"
    "\nHow did we do?",
    "{}\n\n> Thank you for writing. An agent will answer within two days.",
)


def mistyped(text: str, kind: str, rng: np.random.Generator) -> str:
    """Make a typing error in the text's longest word."""
    word = max(re.findall("[A-Za-z]+", text), key=len)
    at, letter = rng.integers(max(len(word) - 1, 1)), rng.choice(list(string.ascii_lowercase))
    pair = word[at : at + 2]
    typed = {"swap": pair[::-1], "drop": pair[1:], "add": letter + pair, "hit": letter + pair[1:]}
    return text.replace(word, word[:at] + typed[kind] + word[at + 2 :], 1)


def main() -> None:
    train, test = (table(f"banking77/{split}.tsv") for split in ("train", "test"))
    known, rng = known_classes(train.labels, seed=1), np.random.default_rng(0)
    train, texts = train.of_classes(known), test.of_classes(known).inputs

    def filled(templates: tuple[str, ...], escape: bool = False) -> list[str]:
        return [rng.choice(templates).format(html.escape(t) if escape else t) for t in texts]

    batches = {
        "plain": texts,
        **{k: [mistyped(t, k, rng) for t in texts] for k in ("swap", "drop", "add", "hit")},
        "html": filled(HTML, escape=True),
        "signed": filled(SIGNED),
        "quoted": filled(QUOTED),
    }
    for name, options in {
        "as is": {"mend_typos": False},
        "cleaned": {"clean": ["html", "email"]},
    }.items():
        model = jnovelty.train(train.inputs, train.labels, **options)
        flagged = {
            kind: round(model.detect(batch).novel.mean(), 3) for kind, batch in batches.items()
        }
        print(name, json.dumps(flagged), flush=True)


if __name__ == "__main__":
    main()
