"""A small sentence-embedding model that runs here, on the CPU. It needs the `semantic` extra."""

import logging
import os
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from lcm_tui.core.errors import BadInput
from lcm_tui.core.strings import one_line, sendable

MODEL = "Xenova/all-MiniLM-L6-v2"
FOLDER_VARIABLE = "LCM_EMBEDDING_FOLDER"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_MOST_TOKENS = 256
_loading = threading.Lock()


class Embedder(Protocol):
    name: str

    def embed(self, text: str) -> bytes:
        """A vector of length about 127, at one signed byte for each dimension."""


def load() -> Embedder:
    """Downloads the model the first time, unless LCM_EMBEDDING_FOLDER names a copy of it."""
    if not all(map(find_spec, _PACKAGES)):
        raise BadInput('Hybrid search needs the semantic extra; run `pip install ".[semantic]"` in the checkout.')
    with _loading:
        return _load(os.environ.get(FOLDER_VARIABLE, ""))


@cache
def _load(folder: str) -> Embedder:
    try:
        return _MiniLm([str(Path(folder, name).expanduser()) if folder else _downloaded(name) for name in _FILES])
    except Exception as error:  # The hub, the tokenizer and the runtime share no narrower base.
        source = f"from {folder}" if folder else f"{MODEL} from huggingface.co"
        raise BadInput(
            f"Cannot load the embedding model {source} ({one_line(str(error), 120)}); check the connection, or set "
            f"{FOLDER_VARIABLE} to a folder with its {' and '.join(_FILES)}."
        ) from error


def _downloaded(name: str) -> str:
    """A file that is in the hub's cache is used without asking the hub for a newer one."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.logging import set_verbosity
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if isinstance(cached := try_to_load_from_cache(MODEL, name), str):
        return cached
    # Its bars and notices would be drawn over the app.
    disable_progress_bars()
    set_verbosity(logging.ERROR)
    return hf_hub_download(MODEL, name)


class _MiniLm:
    name = "all-MiniLM-L6-v2"

    def __init__(self, paths: Sequence[str]) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        tokenizer, weights = paths
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._model = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def embed(self, text: str) -> bytes:
        # One text at a time: a quantized model scales by the whole batch, so company would change a text's vector.
        import numpy as np

        ids = np.array([self._tokenizer.encode(sendable(text)).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._model.run(None, inputs)[0][0].mean(axis=0)
        return bytes(np.rint(vector * 127 / np.linalg.norm(vector)).astype(np.int8))
