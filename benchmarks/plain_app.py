"""The peer of `serve`: plain_app.py ENCODER TRAINING.csv, as a user would write it."""

import csv
import socket
import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

encoder, app = SentenceTransformer(sys.argv[1]), FastAPI()
with open(sys.argv[2], encoding="utf-8", newline="") as file:
    texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
classifier = LogisticRegression().fit(encoder.encode(list(texts)), labels)


class Question(BaseModel):
    texts: list[str]


@app.post("/detect")
def detect(question: Question) -> dict:
    chances = classifier.predict_proba(encoder.encode(question.texts))
    best = classifier.classes_[chances.argmax(axis=1)]
    return {"nearest": best.tolist(), "score": (1 - chances.max(axis=1)).tolist()}


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])
