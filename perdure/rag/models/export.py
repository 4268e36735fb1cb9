"""Exports a sentence-transformers model to int8 ONNX.

It is a script, so that the server never loads torch. It imports nothing of Perdure, which its Python may not have.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sentence_transformers import CrossEncoder, SentenceTransformer


class _Traceable(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors: Any) -> Any:
        features = dict(zip(self.names, tensors, strict=True))
        if isinstance(self.model, CrossEncoder):
            return self.model.model(**features).logits
        return torch.nn.functional.normalize(self.model(features)["sentence_embedding"])


def export(kind: str, name: str, folder: Path, with_weights: bool) -> None:
    loader = CrossEncoder if kind == "rerank" else SentenceTransformer
    model = loader(name, device="cpu", model_kwargs={"attn_implementation": "eager", "dtype": torch.float32})
    tokenizer = model.tokenizer
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    details = {"max_tokens": min(model.max_seq_length, 512), "pad_id": tokenizer.pad_token_id, "prompts": model.prompts}
    (folder / "details.json").write_text(json.dumps(details))
    if not with_weights:
        return
    print("Converting", flush=True)
    sample = tokenizer(["short", "a longer text, so that the other is padded"], padding=True, return_tensors="pt")
    names = list(sample)
    full = folder / "float.onnx"
    torch.onnx.export(
        _Traceable(model, names).eval(),
        tuple(sample.values()),
        full,
        input_names=names,
        output_names=["output"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names} | {"output": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    quantize_dynamic(full, folder / "model.onnx", weight_type=QuantType.QInt8, per_channel=True, reduce_range=True)
    full.unlink()


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4] == "onnx")
