"""The rows of each table, with what posenc aims at."""

from dataclasses import dataclass, replace

import torch
from layer import AttentionWork
from rotation import RopeWork
from training_race import TrainingWork

Work = RopeWork | AttentionWork | TrainingWork

PREFILL_SHARE, DECODING_SHARE, FEW_QUERIES_SHARE = 0.85, 0.8, 0.7


@dataclass(frozen=True)
class Row:
    name: str
    work: Work
    ratio: float | None = None  # the target, to the fastest peer
    share: float | None = None  # the target, of the limit


def heads_of(work: AttentionWork) -> str:
    heads = f"{work.heads}/{work.kv_heads}" if work.group > 1 else work.heads
    return f"{heads} x {work.head_dim}"


def rope(title: str, work: RopeWork, ratio: float | None = None) -> Row:
    return Row(f"{title}, {work.heads} x {work.head_dim}, {work.tokens:,} tokens", work, ratio)


def prefill(title: str, work: AttentionWork, ratio: float | None = None) -> Row:
    share = None if work.encoding == "alibi" else PREFILL_SHARE  # ALiBi leaves far keys out
    return Row(f"{title}, {heads_of(work)}, {work.keys:,} tokens", work, ratio, share)


def encoder(title: str, heads: int, head_dim: int, tokens: int) -> Row:
    return prefill(title, AttentionWork(heads, heads, head_dim, tokens, causal=False), 1.25)


def decode(title: str, work: AttentionWork, ratio: float | None = None) -> Row:
    share = DECODING_SHARE if work.decoded == 1 else FEW_QUERIES_SHARE
    return Row(f"{title}, {heads_of(work)}, {work.keys:,} keys", work, ratio, share)


def decoding(grouped: AttentionWork, ungrouped: AttentionWork, few: tuple[int, ...]) -> list[Row]:
    return [
        decode("decode", grouped, 2.5),
        decode("decode, half", replace(grouped, element=torch.float16), 3.5),
        decode("decode", ungrouped, 1.1),
        decode("decode, half", replace(ungrouped, element=torch.float16), 1.5),
        *(decode(f"{count} queries", replace(grouped, decoded=count)) for count in few),
    ]


def rotations(short: RopeWork, long: RopeWork, one_head: RopeWork) -> list[Row]:
    return [
        rope("RoPE", short, 1.5),
        rope("RoPE", long, 1.1),
        rope("RoPE", one_head, 1.1),
        rope("RoPE, interleaved", replace(one_head, interleaved=True), 1.1),
        rope("RoPE, half", replace(short, element=torch.float16)),
        rope("RoPE, bfloat16", replace(short, element=torch.bfloat16)),
    ]


SMALL = AttentionWork(heads=8, kv_heads=8, head_dim=64, keys=2048)
LARGE = AttentionWork(heads=32, kv_heads=8, head_dim=128, keys=2048)
DECODE = replace(LARGE, keys=4096, decoded=1)
UNGROUPED = replace(DECODE, kv_heads=32)
ENCODERS = [
    encoder("ViT", 12, 64, 197),
    encoder("BERT", 12, 64, 512),
    encoder("Whisper", 6, 64, 1500),
    encoder("MiniLM", 12, 32, 128),
]
IN_BFLOAT16 = [
    prefill("causal", SMALL),
    prefill("causal", LARGE),
    *ENCODERS,
    decode("decode", DECODE),
    decode("decode", UNGROUPED),
    rope("RoPE", RopeWork(32, 512)),
    rope("RoPE", RopeWork(32, 4096)),
]

TABLES: dict[str, list[Row]] = {
    "targets": [
        prefill("causal", SMALL, 1.5),
        prefill("causal", LARGE, 1.5),
        prefill("T5", replace(SMALL, encoding="t5"), 1.6),
        prefill("ALiBi", replace(SMALL, keys=8192, encoding="alibi"), 3.5),
        *ENCODERS,
        *decoding(DECODE, UNGROUPED, few=(2, 4, 8, 16)),
        *rotations(RopeWork(32, 512), RopeWork(32, 4096), RopeWork(1, 4096)),
        Row("with backward, 8 x 64, 2,048 tokens", TrainingWork(8, 8, 64, 2048), 1.3),
    ],
    "nearby": [
        prefill("causal", AttentionWork(12, 12, 64, 1777), 1.5),
        prefill("causal", AttentionWork(24, 8, 128, 2311), 1.5),
        prefill("T5", AttentionWork(12, 12, 64, 1900, encoding="t5"), 1.6),
        prefill("ALiBi", replace(SMALL, keys=7500, encoding="alibi"), 3.5),
        encoder("ViT", 16, 64, 257),
        encoder("BERT", 16, 64, 384),
        encoder("Whisper", 8, 64, 1250),
        encoder("MiniLM", 12, 32, 171),
        *decoding(AttentionWork(40, 10, 128, 5003, 1), AttentionWork(12, 12, 128, 3001, 1), few=(3, 5, 7, 13)),
        *rotations(RopeWork(28, 600), RopeWork(40, 3500), RopeWork(1, 5000)),
        Row("with backward, 12 x 64, 1,777 tokens", TrainingWork(12, 12, 64, 1777), 1.3),
    ],
    "bfloat16": [
        Row(row.name, replace(row.work, element=torch.bfloat16))
        for row in IN_BFLOAT16
        if not isinstance(row.work, TrainingWork)
    ],
    "shapes": [
        Row("RoPE, head size 80", RopeWork(32, 512, 80)),
        Row("RoPE, interleaved", RopeWork(32, 512, interleaved=True)),
        Row("RoPE, [heads, tokens, dim]", RopeWork(32, 512, heads_outermost=True)),
        Row("RoPE, shuffled positions", RopeWork(32, 512, shuffled=True)),
        Row("causal, 2,039 tokens", replace(SMALL, keys=2039)),
        *(Row(f"causal, head size {size}", replace(SMALL, head_dim=size)) for size in (80, 96, 256)),
        *(Row(f"causal, groups of {n}", replace(SMALL, heads=2 * n, kv_heads=2)) for n in (3, 7)),
        Row("causal, [tokens, heads, dim]", replace(SMALL, tokens_outermost=True)),
        Row("T5, positions 0, 2, 4...", replace(SMALL, encoding="t5", spacing=2)),
        Row("ALiBi, positions 0, 0.5, 1...", replace(SMALL, encoding="alibi", spacing=0.5)),
        *(Row(f"decode, groups of {n}", replace(DECODE, heads=8 * n)) for n in (1, 3, 7)),
        *(Row(f"decode, head size {size}", replace(DECODE, head_dim=size)) for size in (80, 96, 256)),
        Row("decode, 8/1 heads, 16,384 keys", replace(DECODE, heads=8, kv_heads=1, keys=16384)),
        Row("decode, [tokens, heads, dim]", replace(DECODE, tokens_outermost=True)),
        Row("with backward, 4/1 x 128", TrainingWork(4, 1, 128, 2048)),
    ],
}
