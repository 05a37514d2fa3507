"""One rank of a small Llama under Hugging Face's Trainer.

Usage: with_transformers.py DEVICE_SECONDS
"""

import sys

import torch
import transformers

from bench.diagnosis.ranks.faults import Faults
from bench.diagnosis.ranks.parts import BATCH, BLOCKS, Parts, Passage, Samples

VOCABULARY = 256
TOKENS = 48


class StepEnds(transformers.TrainerCallback):
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def on_step_end(self, *_: object, **__: object) -> None:
        self._faults.end_step()


def sample() -> dict[str, torch.Tensor]:
    tokens = torch.randint(VOCABULARY, (TOKENS,))
    return {"input_ids": tokens, "labels": tokens}


def main() -> None:
    parts = Parts(float(sys.argv[1]))
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=128,
        intermediate_size=384,
        num_hidden_layers=BLOCKS,
        num_attention_heads=4,
    )
    model = transformers.LlamaForCausalLM(config)
    passage = Passage(parts.faults, parts.device_s, BLOCKS)
    for layer in model.model.layers:
        layer.mlp.register_forward_hook(lambda _module, _inputs, output: passage(output))
    arguments = transformers.TrainingArguments(
        output_dir="trainer",
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=BATCH,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    transformers.Trainer(
        model,
        arguments,
        train_dataset=Samples(parts.faults, sample),
        optimizers=(parts.optimizer(model), None),
        callbacks=[StepEnds(parts.faults)],
    ).train()


if __name__ == "__main__":
    main()
