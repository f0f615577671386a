"""Prints as JSON how Hugging Face transformers continues a prompt, in double precision on the CPU.

Usage: reference.py NAME_OR_FOLDER PROMPT COUNT
"""

import json
import sys

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel


def main(name: str, prompt: str, count: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model, loading = GPT2LMHeadModel.from_pretrained(
        name, dtype=torch.float64, output_loading_info=True
    )
    if loading["missing_keys"]:
        sys.exit(f"{name} lacks {loading['missing_keys']}")

    # Each pass takes the whole text, so no cache is involved.
    prompt_tokens: list[int] = tokenizer.encode(prompt)
    new_tokens: list[int] = []
    logits = torch.empty(0)
    for _ in range(count):
        with torch.no_grad():
            logits = model(torch.tensor([prompt_tokens + new_tokens]), use_cache=False).logits[0]
        new_tokens.append(int(logits[-1].argmax()))

    fields: dict[str, object] = {
        "prompt": prompt,
        "prompt_tokens": prompt_tokens,
        "new_tokens": new_tokens,
        "new_text": tokenizer.decode(new_tokens, clean_up_tokenization_spaces=False),
    }
    rows = [json.dumps(row, separators=(",", ":")) for row in logits.round(decimals=6).tolist()]
    print("{")
    for key, value in fields.items():
        print(f'"{key}": {json.dumps(value)},')
    print('"logits": [', ",\n".join(rows), "]}", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
