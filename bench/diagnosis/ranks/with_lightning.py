"""One rank of a job that Lightning trains with DDP. Usage: with_lightning.py DEVICE_SECONDS"""

import os
import sys

import lightning
import torch

from bench.diagnosis.ranks.parts import Parts


class Regression(lightning.LightningModule):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.model = parts.model()
        self._parts = parts

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.model(batch), batch.flip(-1))

    def on_train_batch_end(self, *_: object) -> None:
        self._parts.faults.end_step()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._parts.optimizer(self)


def main() -> None:
    parts = Parts(float(sys.argv[1]))
    trainer = lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=int(os.environ["WORLD_SIZE"]),
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Regression(parts), parts.loader())


if __name__ == "__main__":
    main()
