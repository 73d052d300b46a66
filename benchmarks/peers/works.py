"""The rows of each table: a name, the work, and the ratio to the fastest peer that posenc aims at, if any."""

from dataclasses import replace

import torch
from attention_race import AttentionWork
from rope_race import RopeWork
from training_race import TrainingWork

Row = tuple[str, RopeWork | AttentionWork | TrainingWork, float | None]

SMALL = AttentionWork(heads=8, kv_heads=8, head_dim=64, keys=2048)
LARGE = AttentionWork(heads=32, kv_heads=8, head_dim=128, keys=2048)
DECODE = replace(LARGE, keys=4096, decoded=1)

TABLES: dict[str, list[Row]] = {
    "targets": [
        ("RoPE, 32 x 128, 512 tokens", RopeWork(32, 512), 1.5),
        ("RoPE, 32 x 128, 4,096 tokens", RopeWork(32, 4096), 1.25),
        ("RoPE, 1 x 128, 4,096 tokens", RopeWork(1, 4096), 1.0),
        ("causal, 8 x 64, 2,048 tokens", SMALL, 1.5),
        ("causal, 32/8 x 128, 2,048 tokens", LARGE, 1.5),
        ("T5, 8 x 64, 2,048 tokens", replace(SMALL, encoding="t5"), 2.3),
        ("ALiBi, 8 x 64, 8,192 tokens", replace(SMALL, keys=8192, encoding="alibi"), 3.5),
        ("decode, 32/8 x 128, 4,096 keys", DECODE, 3),
        ("decode, half cache", replace(DECODE, element=torch.float16), 6),
        ("with backward, 8 x 64, 2,048 tokens", TrainingWork(8, 8, 64, 2048), 1.3),
    ],
    "nearby": [
        ("RoPE, 28 x 128, 600 tokens", RopeWork(28, 600), 1.5),
        ("RoPE, 40 x 128, 3,500 tokens", RopeWork(40, 3500), 1.25),
        ("RoPE, 1 x 128, 5,000 tokens", RopeWork(1, 5000), 1.0),
        ("causal, 12 x 64, 1,777 tokens", AttentionWork(12, 12, 64, 1777), 1.5),
        ("causal, 24/8 x 128, 2,311 tokens", AttentionWork(24, 8, 128, 2311), 1.5),
        ("T5, 12 x 64, 1,900 tokens", AttentionWork(12, 12, 64, 1900, encoding="t5"), 2.3),
        ("ALiBi, 8 x 64, 7,500 tokens", replace(SMALL, keys=7500, encoding="alibi"), 3.5),
        ("decode, 40/10 x 128, 5,003 keys", AttentionWork(40, 10, 128, 5003, 1), 3),
        ("decode, half cache, 5,003 keys", AttentionWork(40, 10, 128, 5003, 1, element=torch.float16), 6),
        ("with backward, 12 x 64, 1,777 tokens", TrainingWork(12, 12, 64, 1777), 1.3),
    ],
    "shapes": [
        ("RoPE, head size 80", RopeWork(32, 512, 80), None),
        ("RoPE, interleaved", RopeWork(32, 512, interleaved=True), None),
        ("RoPE, interleaved, 1 head", RopeWork(1, 4096, interleaved=True), None),
        ("RoPE, [heads, tokens, dim]", RopeWork(32, 512, heads_outermost=True), None),
        ("RoPE, bfloat16", RopeWork(32, 512, element=torch.bfloat16), None),
        ("RoPE, shuffled positions", RopeWork(32, 512, shuffled=True), None),
        ("causal, 2,039 tokens", replace(SMALL, keys=2039), None),
        *((f"causal, head size {size}", replace(SMALL, head_dim=size), None) for size in (80, 96, 256)),
        *((f"causal, groups of {n}", replace(SMALL, heads=2 * n, kv_heads=2), None) for n in (3, 7)),
        ("causal, [tokens, heads, dim]", replace(SMALL, tokens_outermost=True), None),
        ("causal, bfloat16", replace(SMALL, element=torch.bfloat16), None),
        ("T5, positions 0, 2, 4...", replace(SMALL, encoding="t5", spacing=2), None),
        ("ALiBi, positions 0, 0.5, 1...", replace(SMALL, encoding="alibi", spacing=0.5), None),
        *((f"decode, groups of {n}", replace(DECODE, heads=8 * n), None) for n in (1, 3, 7)),
        *((f"decode, head size {size}", replace(DECODE, head_dim=size), None) for size in (80, 96, 256)),
        ("decode, 8/1 heads, 16,384 keys", replace(DECODE, heads=8, kv_heads=1, keys=16384), None),
        ("decode, [tokens, heads, dim]", replace(DECODE, tokens_outermost=True), None),
        ("decode, bfloat16 cache", replace(DECODE, element=torch.bfloat16), None),
        *((f"decode, {n} queries", replace(DECODE, decoded=n), None) for n in (2, 4, 8, 16)),
        ("with backward, 4/1 x 128", TrainingWork(4, 1, 128, 2048), None),
    ],
}
