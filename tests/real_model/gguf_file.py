"""python -m tests.real_model.gguf_file MODEL FILE: download a Llama-style model, and write it as llama.cpp reads it."""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download


def tensors_in(file):
    """A safetensors file is the length of a JSON header, that header, and the data. NumPy has no bfloat16."""
    data = numpy.memmap(file, numpy.uint8, "r")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16"
            first, last = (start + each for each in entry["data_offsets"])
            upper_halves = numpy.array(data[first:last]).view("<u2").astype("<u4")
            yield name, (upper_halves << 16).view("<f4").reshape(entry["shape"])


def interleaved(weights, heads):
    """Transformers rotates each head's first half against its second; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, special = tokenizer["model"]["vocab"], {each["content"] for each in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    assert len(tokens) == config["vocab_size"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def convert(model, file):
    folder = Path(snapshot_download(model, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"]))
    config, writer = json.loads((folder / "config.json").read_bytes()), gguf.GGUFWriter(file, "llama")
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])
    add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in tensors_in(folder / "model.safetensors"):
        if heads := rotated.get(name.split(".")[-2]):
            weights = interleaved(weights, heads)
        writer.add_tensor(names.get_name(name, [".weight"]), weights.astype("<f2" if weights.ndim > 1 else "<f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
