"""The PyTorch and ONNX contenders, with length-sorted batches and a fused optimiser."""

import csv
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sklearn.metrics import f1_score
from workload import BATCH, Labelled, sorted_batches

Timed: TypeAlias = Callable[[], Any]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_MOST_EPOCHS = 20
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def device() -> Timed:
    return lambda: "cpu" if DEVICE == "cpu" else torch.cuda.get_device_name()


def encode(name: str, texts: list[str], precision: str, batch: int) -> Timed:
    model = SentenceTransformer(name, device=DEVICE).to(getattr(torch, precision))
    model.max_seq_length = 512
    return lambda: model.encode(texts, batch_size=batch, normalize_embeddings=True)


def _quantized(path: str, folder: Path) -> Path:
    """Fuse the graph, and then quantise it to dynamic int8, as ONNX Runtime's guide has it."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    fused = str(folder / "fused.onnx")
    optimize_model(path, opt_level=0).save_model_to_file(fused)
    quantize_dynamic(fused, folder / "int8.onnx", extra_options={"DefaultTensorType": 1})
    return folder / "int8.onnx"


def onnx(name: str, texts: list[str], batch: int, int8_in: Path | None = None) -> Timed:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(f"Xenova/{name.partition('/')[2]}", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(_quantized(path, int8_in) if int8_in else path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def run() -> np.ndarray:
        ids, sums = tokenizer(texts)["input_ids"], np.empty((len(texts), 384), np.float32)
        order = np.argsort(list(map(len, ids)))
        for rows in np.split(order, range(batch, len(order), batch)):
            padded = np.zeros((len(rows), len(ids[rows[-1]])), np.int64)
            for at, row in enumerate(rows):
                padded[at, : len(ids[row])] = ids[row]
            mask = np.sign(padded)
            feed = {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * padded}
            sums[rows] = np.einsum("rtw,rt->rw", session.run(None, feed)[0], np.float32(mask))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return run


class Classifier(torch.nn.Module):
    """transformers' encoder, under the pooling and head that jnovelty has."""

    def __init__(
        self, name: str, classes: int, precision: str, rate: float, **changes: Any
    ) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.encoder = transformers.AutoModel.from_pretrained(
            name, add_pooling_layer=False, **changes
        )
        width, self.half_precision = self.encoder.config.hidden_size, precision == "bfloat16"
        self.head = torch.nn.Linear(width, classes)
        for parameter in self.head.parameters():
            torch.nn.init.zeros_(parameter)
        self.to(DEVICE).train()
        groups = (self.head, 1 / width), (self.encoder, rate / width)
        self.optimiser = torch.optim.AdamW(
            [{"params": part.parameters(), "lr": lr} for part, lr in groups], eps=1e-6, fused=True
        )

    def tokens(self, texts: list[str]) -> list[torch.Tensor]:
        ids = self.tokenizer(texts, truncation=True, max_length=512)["input_ids"]
        return list(map(torch.tensor, ids))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, self.half_precision):
            hidden = self.encoder(ids, attention_mask=ids > 0).last_hidden_state
        x = torch.nn.functional.normalize((hidden * (ids > 0)[..., None]).sum(1))
        return self.head(torch.nn.functional.dropout(x, 0.1, self.training) * x.shape[1] ** 0.5)

    def logits(self, ids: list[torch.Tensor], rows: Sequence[int]) -> torch.Tensor:
        return self(torch.nn.utils.rnn.pad_sequence([ids[row] for row in rows], True).to(DEVICE))

    def step(self, ids: list[torch.Tensor], labels: np.ndarray, rows: np.ndarray) -> torch.Tensor:
        targets = torch.tensor(labels[rows], device=DEVICE)
        loss = torch.nn.functional.cross_entropy(self.logits(ids, rows), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()

    @torch.inference_mode()
    def probabilities(self, texts: list[str]) -> np.ndarray:
        ids = self.eval().tokens(texts)
        order = np.argsort(list(map(len, ids)), kind="stable")
        batches = np.split(order, range(BATCH, len(order), BATCH))
        found = torch.cat([self.logits(ids, rows) for rows in batches]).softmax(1).cpu().numpy()
        self.train()
        return found[np.argsort(order)]


def steps(name: str, rows: Labelled, precision: str, count: int, compiled: bool = False) -> Timed:
    classes, labels = np.unique(rows.labels, return_inverse=True)
    # Our fused attention has no dropout, so the peer must not pay for one there.
    fused = DEVICE == "cuda" and precision == "bfloat16" and len(rows.texts[0]) > 1_000
    changes = {"attention_probs_dropout_prob": 0.0} if fused else {}
    model = Classifier(name, len(classes), precision, 0.01, **changes)
    if compiled:
        model.compile()
    ids = model.tokens(rows.texts)
    batches = sorted_batches(list(map(len, ids)), count)

    def run() -> float:
        losses = torch.stack([model.step(ids, labels, rows) for rows in batches])
        return float(np.log(len(classes)) - losses.mean().item())

    return run


def sampled(name: str, old: str, feedback: str, precision: str) -> None:
    """Train the head alone, then with the top two layers, on ten texts of each class.

    Last, every text is encoded again, as a detector would need.
    """
    files = (Path(path).read_text("utf-8").splitlines(keepends=True) for path in (old, feedback))
    rows = [(row["text"], row["label"]) for file in files for row in csv.DictReader(file)]
    every = Labelled(*map(list, zip(*rows, strict=True)))
    classes = sorted(set(every.labels))
    chosen = every.of(classes, 10)
    rng = np.random.default_rng(0)
    model = Classifier(name, len(classes), precision, 0.04)
    ids, labels = model.tokens(chosen.texts), np.searchsorted(classes, chosen.labels)
    model.encoder.requires_grad_(False)
    pooled, order = [], np.argsort(list(map(len, ids)))
    hook = model.head.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0]))
    model.probabilities([chosen.texts[row] for row in order])
    hook.remove()
    x, targets = torch.cat(pooled).clone(), torch.tensor(labels[order], device=DEVICE)
    for _ in range(300):
        torch.nn.functional.cross_entropy(model.head(x), targets).backward()
        model.optimiser.step()
        model.optimiser.zero_grad()
    model.encoder.encoder.layer[-2:].requires_grad_(True)
    starts = range(0, len(ids), BATCH)
    for _ in range(max(4, -(-100 // len(starts)))):
        order = np.lexsort((rng.random(len(ids)), list(map(len, ids))))
        for start in rng.permutation(starts):
            model.step(ids, labels, order[start : start + BATCH])
    model.probabilities(every.texts)


def train(name: str, rows: Labelled, validation: Labelled, test: Labelled, precision: str) -> Timed:
    """Time a training that goes on until an epoch does not raise the validation accuracy."""
    classes, labels = np.unique(rows.labels, return_inverse=True)

    def run() -> Timed:
        model, rng = Classifier(name, len(classes), precision, 0.04), np.random.default_rng(0)
        ids, accuracies = model.tokens(rows.texts), [-1.0]
        while len(accuracies) <= _MOST_EPOCHS and np.argmax(accuracies) == len(accuracies) - 1:
            order = np.lexsort((rng.random(len(ids)), list(map(len, ids))))
            for start in rng.permutation(range(0, len(ids), BATCH)):
                model.step(ids, labels, order[start : start + BATCH])
            known = model.probabilities(validation.texts)
            accuracies.append(float(np.mean(classes[known.argmax(1)] == validation.labels)))
            if np.argmax(accuracies) == len(accuracies) - 1:
                best = deepcopy(model.state_dict())
        model.load_state_dict(best)
        return lambda: judged(model) | {"validation_accuracy": accuracies[1:]}

    def judged(model: Classifier) -> dict[str, float]:
        """Score the model by its greatest probability, at 10% false alarms."""
        known, found = (model.probabilities(split.texts) for split in (validation, test))
        novel = found.max(1) < np.quantile(known.max(1), 0.1)
        truth = np.where(np.isin(test.labels, classes), test.labels, "")
        predicted = np.where(novel, "", classes[found.argmax(1)])
        return {"macro_f1": f1_score(truth, predicted, average="macro")}

    return run
