"""Each piece of work beside its peer or its baseline, in one run: `python -m benchmarks [NAME ...]`."""
