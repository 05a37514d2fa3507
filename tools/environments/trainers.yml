# Lightning and Hugging Face's Trainer, for `./dev bench diagnosis`. Python and PyTorch are those of
# pytorch.yml.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pytorch-cpu=2.14.1
  - lightning=2.6.6
  - transformers=5.9.0
  - accelerate=1.13.0
