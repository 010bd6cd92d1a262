"""OpenMax, DOC and cbsSVM as they were published. They share no code with jnovelty.

Classes count from 0, and each function gives the class of each test row, or -1 to reject it.
"""

from copy import deepcopy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn


def openmax(logits: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Predict by OpenMax, with a tail of 20, and the ten largest logits revised."""

    def distances(v: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (cdist(v, [mean]) / 200 + cdist(v, [mean], "cosine"))[:, 0]

    outlying, revised = np.empty(test.shape), min(10, test.shape[1])
    for label in range(test.shape[1]):
        correct = logits[(labels == label) & (logits.argmax(axis=1) == label)]
        tail = stats.gumbel_l.fit(np.sort(distances(correct, correct.mean(axis=0)))[-20:])
        with np.errstate(over="ignore"):
            outlying[:, label] = stats.gumbel_l.cdf(distances(test, correct.mean(axis=0)), *tail)
    taken = test * outlying * np.maximum(1 - (-test).argsort().argsort() / revised, 0)
    p = softmax(np.column_stack([test - taken, taken.sum(axis=1)]), axis=1)[:, :-1]
    return np.where(p.max(axis=1) < 0.5, -1, p.argmax(axis=1))


class Tokens(NamedTuple):
    ids: list[np.ndarray]  # 0 is padding
    labels: np.ndarray


def pooled(filters: nn.Conv1d, x: torch.Tensor, starts: np.ndarray) -> torch.Tensor:
    """Compute each filter's maximum over each text. Only the winning windows need a gradient."""
    with torch.no_grad():
        found = filters(x.T)
    best = torch.stack([a + found[:, a : b - 4].max(1).indices for a, b in pairwise(starts)], 1)
    places = best[:, None] + torch.arange(filters.kernel_size[0])[:, None]
    taps = filters.weight.transpose(1, 2).flatten(0, 1)
    rows = torch.arange(len(taps) + 1) * best.shape[1]
    chosen = torch.sparse_csr_tensor(
        rows,
        places.flatten(),
        torch.zeros(places.numel()),
        (len(taps), len(x)),
        check_invariants=True,
    )
    products = torch.sparse.sampled_addmm(chosen, taps, x.T).values()
    return products.view(places.shape).sum(1).T + filters.bias


class Network(nn.Module):
    def __init__(self, words: np.ndarray, classes: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(torch.tensor(words), False, padding_idx=0)
        self.filters = nn.ModuleList(nn.Conv1d(words.shape[1], 150, n) for n in (3, 4, 5))
        dense = nn.Linear(450, 250), nn.Dropout(0.2), nn.ReLU(), nn.Linear(250, classes)
        self.drop, self.top = nn.Dropout(0.2), nn.Sequential(*dense, nn.Dropout(0.2))

    def forward(self, texts: list[np.ndarray]) -> torch.Tensor:
        """Compute the texts' logits.

        The texts lie end to end, with padding between them, since their lengths vary much.
        """
        ids = np.concatenate([*(np.pad(t, (0, 4)) for t in texts), np.zeros(1024, int)])
        ids = ids[: len(ids) // 1024 * 1024]  # few shapes, since each has its own kernel
        x = self.drop(self.words(torch.tensor(ids)))
        starts = np.cumsum([0, *(len(text) + 4 for text in texts)])
        return self.top(torch.cat([pooled(conv, x, starts) for conv in self.filters], 1).relu())

    @torch.no_grad()
    def logits(self, texts: list[np.ndarray]) -> torch.Tensor:
        return torch.cat([self.eval()(texts[at : at + 64]) for at in range(0, len(texts), 64)])


def doc(
    words: np.ndarray, train: Tokens, validation: Tokens, test: Tokens
) -> dict[str, np.ndarray]:
    """Predict by DOC, and also with every threshold at 0.5.

    It trains until five epochs have not lowered the validation loss.
    """
    torch.manual_seed(0)
    classes = train.labels.max() + 1
    network, targets, losses = Network(words, classes), torch.eye(classes), []
    optimiser, loss = torch.optim.Adam(network.parameters(), fused=True), nn.BCEWithLogitsLoss()
    while not losses or len(losses) - np.argmin(losses) <= 5:
        for rows in torch.randperm(len(train.ids)).split(128):
            optimiser.zero_grad()
            logits = network.train()([train.ids[row] for row in rows])
            loss(logits, targets[train.labels[rows.numpy()]]).backward()
            optimiser.step()
        losses.append(float(loss(network.logits(validation.ids), targets[validation.labels])))
        if losses[-1] == min(losses):
            best = deepcopy(network)
    train_p, p = (best.logits(rows.ids).sigmoid().numpy() for rows in (train, test))
    sigma = [np.sqrt(np.mean((1 - train_p[train.labels == c, c]) ** 2)) for c in range(classes)]
    cuts = {"doc": np.maximum(0.5, 1 - 3 * np.array(sigma)), "doc-half": 0.5}
    return {name: np.where((p < t).all(axis=1), -1, p.argmax(axis=1)) for name, t in cuts.items()}


def cbssvm(texts: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Predict by cbsSVM on words and word pairs, with no feature selection."""
    views = [
        TfidfVectorizer(ngram_range=(n, n)).fit(texts).transform([*texts, *test]) for n in (1, 2)
    ]
    p = np.empty((len(test), labels.max() + 1))
    for label in range(p.shape[1]):
        in_class, columns = labels == label, []
        for x in views:
            c = x[: len(in_class)].T @ np.where(
                in_class, 16 / in_class.sum(), -4 / (~in_class).sum()
            )
            size, at, dot = np.linalg.norm(c), c[x.indices], x @ c
            # Terms that a text lacks add the same to every text, and the scaler takes that away.
            gower, lorentzian = x.copy(), x.copy()
            gower.data = abs(x.data - at / size) - abs(at / size)
            lorentzian.data = np.log1p(abs(x.data - at)) - np.log1p(abs(at))
            columns += [dot / size, 2 * dot / (1 + size**2), dot / (1 + size**2 - dot)]
            columns += [-gower.sum(axis=1).A1, -lorentzian.sum(axis=1).A1]
        known, given = np.split(np.transpose(columns), [len(in_class)])
        machine = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), ensemble=False))
        p[:, label] = machine.fit(known, in_class).predict_proba(given)[:, 1]
    return np.where(p.max(axis=1) < 0.5, -1, p.argmax(axis=1))
