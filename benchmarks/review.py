"""Measure the seconds from an answer on the live page to the next question, over HTTP.

The model has 5,000 rows of CLINC150's first 50 classes, and the pool is 10,000 other texts.
"""

import json
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
from common import table

import jnovelty
from jnovelty.server import hosting
from jnovelty.server.review import app
from jnovelty.server.review.desk import Desk
from jnovelty.store.handle import ModelFolder

ANSWERS = 500


def main() -> None:
    rows = table("clinc150/train.tsv")
    known = np.isin(rows.labels, sorted(set(rows.labels))[:50])
    pool = rows.take(~known)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        jnovelty.train(*rows.take(known)[:2]).save(path)
        start = time.perf_counter()
        desk = Desk(ModelFolder(path).open(), pool.inputs, "pool", 0.02)
        with app.serving(desk, hosting.listen()) as page:
            address, token = page.split("/?token=")
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

            def sync(**body: object) -> dict:
                request = Request(f"{address}/api/sync", json.dumps(body).encode(), headers)
                with urlopen(request) as answer:
                    return json.load(answer)

            state, times = sync(), [time.perf_counter()]
            for number in range(ANSWERS):
                row = state["questions"]["row"]
                edit = {"field": "label", "rows": [row], "to": pool.labels[row]}
                change = {"id": f"a{number}", "view": "questions", "edits": [edit]}
                state = sync(known=state["revision"], add=change)
                times.append(time.perf_counter())
    median, high, most = np.quantile(np.diff(times), [0.5, 0.95, 1])
    print(f"{known.sum()} rows, {len(pool.labels)} texts; first question {times[0] - start:.0f} s")
    print(f"{ANSWERS} answers: median {median:.3f} s, 95% within {high:.3f}, longest {most:.3f}")


if __name__ == "__main__":
    main()
