"""Download SmolLM3-3B and write it as a Q4_0 GGUF file, without torch."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

Weights = NDArray[np.float32]
Precision = gguf.GGMLQuantizationType
NEEDED_FILES = ["config.json", "tokenizer.json", "*.safetensors"]


def read_tensors(path: Path) -> Iterator[tuple[str, Weights]]:
    """Read a safetensors file of bfloat16, which the `safetensors` package cannot give to NumPy."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:header_end].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, but only BF16 weights can be converted.")
        start, end = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        upper_halves = np.asarray(data[header_end + start : header_end + end]).view("<u2")
        yield name, (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave_rotary_pairs(weights: Weights, heads: int) -> Weights:
    """Hugging Face keeps a head's rotary pairs half a head apart; llama.cpp wants them adjacent."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ids = dict(tokenizer["model"]["vocab"])
    types = dict.fromkeys(ids, gguf.TokenType.NORMAL)
    for token in tokenizer["added_tokens"]:
        ids[token["content"]] = token["id"]
        # The server hides control tokens, and must see the tags around a tool call.
        types[token["content"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([types[token] for token in tokens])
    writer.add_token_merges([f"{left} {right}" for left, right in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(ids["<|im_end|>"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, path: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_tensors(path):
        if name.endswith("q_proj.weight"):
            weights = interleave_rotary_pairs(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = interleave_rotary_pairs(weights, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=[".weight"])
        if gguf_name is None:
            sys.exit(f"{name} is not a tensor of a Llama model, so this is not SmolLM3.")
        if weights.ndim == 1:  # llama.cpp needs the norms in full precision.
            writer.add_tensor(gguf_name, weights)
        else:
            # The embedding is the output layer too, where four bits cost most.
            precision = Precision.Q8_0 if gguf_name == "token_embd.weight" else Precision.Q4_0
            writer.add_tensor(gguf_name, gguf.quantize(weights, precision), raw_dtype=precision)


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    # An interrupted conversion must not be taken for a finished one.
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "smollm3")
    writer.add_name(target.stem)
    add_architecture(writer, config)
    add_tokenizer(writer, json.loads((source / "tokenizer.json").read_bytes()))
    for shard in sorted(source.glob("*.safetensors")):
        add_weights(writer, shard, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="such as HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("target", type=Path, help="the GGUF file to write")
    args = parser.parse_args()
    downloads = args.target.parent / "downloads"
    source = snapshot_download(args.repository, allow_patterns=NEEDED_FILES, cache_dir=downloads)
    convert(Path(source), args.target)


if __name__ == "__main__":
    main()
