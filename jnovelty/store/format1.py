"""Format 1, read as format 2. Its files are left as they are."""

from typing import Any

import numpy as np
from jaxtyping import UInt8

from jnovelty.core.rows import Role, Rows
from jnovelty.encoders.base import Encoder


def upgraded(manifest: dict[str, Any], memory: dict[str, Any]) -> dict[str, Any]:
    if settings := manifest["encoder"]:
        kind, settings["family"] = "text", settings.pop("kind")
    elif settings := manifest.get("clip"):
        kind = "clip"
    elif "vision" in manifest["weights"]:
        kind, settings = "convnet", {}
    else:
        kind, settings = "vectors", {"width": memory["embeddings"].shape[1]}
    config = manifest["config"]
    config["mend_typos"] = False
    config["detectors"].setdefault("kernel_token_share", 0)
    added = {"labels": manifest["classes"], "aside": 0, "rule": {}}
    return manifest | added | {"encoder": {"kind": kind, "settings": settings}}


def rows(manifest: dict[str, Any], memory: dict[str, Any], encoder: Encoder) -> Rows:
    """It kept neither identities nor tokens, and knew no near-copies."""
    kept = {name: memory[name] for name in ("texts", "embeddings", "labels", "held_out")}
    return Rows(
        **encoder.read(memory["inputs"]).columns() | kept,
        roles=roles(manifest, memory),
        duplicates=memory["groups"],
        audits=np.zeros(len(memory["added"]), np.uint32),
    )


def roles(manifest: dict[str, Any], memory: dict[str, Any]) -> UInt8[np.ndarray, " rows"]:
    """Return each row's role, from the one flag that format 1 kept."""
    first = Role.NAME if manifest["history"][0].get("names") else Role.TRAIN
    return np.where(memory["added"], Role.FEEDBACK, first).astype(np.uint8)
