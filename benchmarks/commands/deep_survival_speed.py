"""Training speed of `ps-nhb` with the dissertation's embeddings of 256, beside smaller models."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from floorcast.auction import Auction
from floorcast.progress import no_progress
from floorcast.settings.train import TrainSettings
from floorcast.simulation.market import Market
from floorcast.simulation.simulator import simulate_chunks
from floorcast.training.catalogue import model_spec
from floorcast.training.data.build import build_dataset
from floorcast.training.loop import Trainer

MODELS = (
    "ps-nhb:embedding_width=256,tower_width=64,hidden_layers=[128,64,32],batch_size=512",
    "ps-nhb:embedding_width=256,tower_width=64,hidden_layers=[128,64,32],batch_size=2048",
    "ps-nhb:embedding_width=256,tower_width=256,hidden_layers=[256,128,64],batch_size=2048",
    "ps-fhb:embedding_width=80,batch_size=2048",
    "ps-nhb",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("models", nargs="*", default=MODELS)
    options = parser.parse_args()

    rng, auction = np.random.default_rng(0), Auction.SECOND
    with tempfile.TemporaryDirectory() as scratch:
        data = build_dataset(
            simulate_chunks(Market(0), auction, options.rows), TrainSettings(), Path(scratch), 0
        )
        for model in options.models:
            spec = model_spec(model, auction, TrainSettings())
            network = spec.network(data, auction, spec.options, rng)
            trainer = Trainer(network, data, rng, no_progress)
            trainer.learn([data.sample.head(8192)], "Compiling", 0)
            start, before = time.perf_counter(), trainer.rows_seen
            trainer.learn(data.windows(rng), "Epoch", 0)
            speed = (trainer.rows_seen - before) / (time.perf_counter() - start)
            print(f"{speed:9,.0f} rows/s  {model}", flush=True)


if __name__ == "__main__":
    main()
