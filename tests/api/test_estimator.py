"""`NoveltyClassifier` among scikit-learn's tools, and columns of other libraries."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pytest
import toy
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import jnovelty
from jnovelty import JnoveltyWarning, NoveltyClassifier

OPEN_SET = {"check_classifiers_train": "predict gives novel_label, which no output stands for"}


@parametrize_with_checks(
    [NoveltyClassifier(config=toy.QUICK, novel_label=-99)],
    expected_failed_checks=lambda _: OPEN_SET,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("names", [[10, 2], [10, 2, 7], ["b", "a", "c"], [1.0, 0.0]])
def test_outputs_follow_the_classes_and_predictions_suit_the_metrics(names):
    (X, y), novel = toy.blobs(range(len(names)), 40), toy.blobs([8], 20)[0]
    y, marker = np.array(names)[y], "new" if names[0] == "b" else -1
    estimator = NoveltyClassifier(config=toy.QUICK, novel_label=marker).fit(X, y)
    found = estimator.decision_function(X)
    best = (found > 0).astype(int) if len(names) == 2 else found.argmax(axis=1)
    assert estimator.classes_[best].tolist() == y.tolist()
    assert estimator.n_features_in_ == 12
    both, truth = np.vstack([X, novel]), np.append(y, [marker] * 20)
    assert accuracy_score(truth, estimator.predict(both)) == estimator.score(both, truth) > 0.9
    assert roc_auc_score(truth != marker, estimator.score_samples(both)) == 1


def test_a_novel_label_of_another_type_gets_a_warning():
    with pytest.warns(JnoveltyWarning, match="another type"):
        NoveltyClassifier(config=toy.QUICK, novel_label="new").fit(*toy.blobs(range(2), 10))


class Column(Sequence):
    """As that of Hugging Face's datasets: no list, and no array."""

    def __init__(self, values):
        self.values = list(values)

    def __getitem__(self, at):
        return self.values[at]

    def __len__(self):
        return len(self.values)


@pytest.mark.parametrize(
    "kind",
    [
        pa.array,
        lambda own: pa.chunked_array([own[:9], own[9:]]),
        lambda own: pa.array(own).dictionary_encode(),
        lambda own: list(pa.array(own)),
        Column,
    ],
)
def test_columns_of_other_libraries(kind, config):
    texts, labels = toy.texts(toy.OLD, 10)
    with pytest.warns(JnoveltyWarning, match="1 row with no label"):
        estimator = NoveltyClassifier(config=config).fit(kind(texts), kind([None, *labels[1:]]))
    assert estimator.model_.classes == tuple(toy.OLD)
    assert estimator.model_.detect(kind(texts)).nearest.tolist() == labels
    assert jnovelty.train(kind(texts), kind(labels), config=config).info()["rows"] == 30


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_tables_of_one_column(config):
    texts, labels = (np.array(own, object)[:, None] for own in toy.texts(toy.OLD, 10))
    estimator = NoveltyClassifier(config=config).fit(texts, labels)
    assert estimator.classes_[estimator.decision_function(texts).argmax(1)].tolist() == [
        *labels.flat
    ]


@pytest.mark.parametrize("kind", [pa.array, Column, lambda rows: np.fromiter(rows, object)])
def test_columns_of_vectors(kind, vector_model):
    X = toy.blobs(range(4), 3)[0]
    np.testing.assert_array_equal(vector_model.embed(kind(X.tolist())), X)
