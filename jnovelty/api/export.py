"""The Python interface to an export. It imports no JAX."""

import copy
import json
import mmap
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jnovelty
from jnovelty.api.applied import Applied, Texts
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Embeddings
from jnovelty.export import layout
from jnovelty.export.opened import Opened
from jnovelty.inference.judge import Judge
from jnovelty.runtime import checksums, files


class Export(Applied):
    """A folder that `export` wrote. It answers as the model does, and needs no JAX.

    It is safe to fork and to share between threads. A pickle holds all of it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder = Path(path).expanduser()
        if not layout.holds_export(folder):
            raise ModelError(f"there is no export in {folder}. Make one with `jnovelty export`")
        while True:
            before = checksums.stamp(folder)
            try:
                return self._open(lambda name, to: shutil.copyfile(folder / name, to), folder)
            except ModelError:
                if checksums.stamp(folder) == before:  # else it was replaced under us
                    raise

    def _open(self, write: Callable[[str, Path], object], source: object) -> None:
        """From a private copy. Its weights are mapped, and a change to them would be fatal."""
        with files.scratch() as own:
            for name in (*layout.FILES, checksums.NAME):
                with suppress(FileNotFoundError):
                    write(name, own / name)
            if fault := checksums.damage(own):
                fault = fault.removeprefix(f"{own}{os.sep}")
                raise ModelError(f"the export in {source} is damaged: {fault}. Export it again")
            manifest = json.loads((own / layout.MANIFEST).read_bytes())
            if manifest["format"] > layout.FORMAT:
                raise ModelError(
                    f"the export in {source} was made by jnovelty {manifest['written_by']}, and is "
                    f"too new for {jnovelty.__version__}. Upgrade jnovelty"
                )
            self._opened = Opened(own, manifest)
            self._files = {path.name: _mapped(path) for path in own.iterdir()}

    def __getstate__(self) -> dict[str, bytes]:
        return {name: bytes(content) for name, content in self._files.items()}

    def __setstate__(self, contents: Mapping[str, bytes]) -> None:
        self._open(lambda name, to: to.write_bytes(contents[name]), "the pickle")

    def __repr__(self) -> str:
        return f"<jnovelty.Export: {len(self.classes)} classes, method {self._judge(None).method}>"

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._opened.judge.classes)

    def info(self) -> dict[str, Any]:
        """Return its manifest, with a count in place of the digests of erased texts."""
        manifest = copy.deepcopy(self._opened.manifest)
        return manifest | {"erased": len(Digests.from_json(manifest.get("erased", {})))}

    def embed(self, texts: Texts) -> Embeddings:
        """The vector by which it knows each text, after its cleaning."""
        tokens = self._opened.reader.read(self._accept(texts, "the input")).tokens
        return self._opened.session.run(list(tokens), "embedding")[0]

    def _accept(self, texts: Texts, source: str) -> Inputs:
        return self._opened.reader.accept(texts, source)

    def _judge(self, method: str | None) -> Judge:
        judge = self._opened.judge
        if method not in (None, judge.method):
            raise InputError(
                f"this export has only {judge.method}. For {method!r}, use the model, or "
                "export it with that --method"
            )
        return judge


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
