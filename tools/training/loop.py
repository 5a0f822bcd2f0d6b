"""The one training loop: a one-cycle schedule, early stopping, progress, a seed, and resuming."""

import copy
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nctr.engine.errors import NctrError
from nctr.engine.storage.atomic import whole_file
from nctr.tools.terminal import progress

Inputs = Mapping[str, np.ndarray]  # by the names of the network's `forward` arguments
Loss = Callable[[Tensor, Tensor], Tensor]

ROUNDS = 20  # of validation and checkpoints
PATIENCE = 5  # rounds without a better validation loss, counted once the learning rate has halved


@dataclass(frozen=True)
class Plan:
    steps: int
    learning_rate: float
    weight_decay: float = 0.01
    seed: int = 0
    bfloat16: bool = False  # used only where the processor has instructions for it


class Checkpoint(NamedTuple):
    """Where a run saves itself. It resumes from a file that is there, if that was made for the same `key`."""

    path: Path
    key: str  # stands for the data and the network


def fit(
    build: Callable[[], nn.Module],
    draw: Callable[[np.random.Generator], tuple[Inputs, np.ndarray]],
    plan: Plan,
    *,
    validate: Callable[[nn.Module], float] | None = None,
    loss: Loss = nn.functional.cross_entropy,
    checkpoint: Checkpoint | None = None,
    description: str = "training",
) -> tuple[nn.Module, dict[str, Any]]:
    """Train on the batches that `draw` gives, and keep the network for which `validate` was lowest.

    Returns it, and the budget that it had. The same seed gives the same network, resumed or not.
    """
    torch.manual_seed(plan.seed)
    network = build()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=plan.weight_decay, fused=True)
    state: dict[str, Any] = {"round": 0, "steps": 0, "frames": 0, "cpu_s": 0.0, "loss": math.inf, "stale": 0}
    key = f"{checkpoint.key if checkpoint else ''} {asdict(plan)}"
    if checkpoint and checkpoint.path.exists():
        state = torch.load(checkpoint.path, weights_only=True)
        if state["key"] != key:
            raise NctrError(f"{checkpoint.path} is from a run with other data or options; train without --resume")
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    half_precision = plan.bfloat16 and torch.cpu._is_avx512_bf16_supported()

    with progress(description, plan.steps, state["steps"]) as advance:
        while state["round"] < ROUNDS and state["stale"] < PATIENCE:
            started, rng = time.process_time(), np.random.default_rng([plan.seed, state["round"]])
            torch.manual_seed(int(rng.integers(2**31)))
            state["round"] += 1
            network.train()
            while state["steps"] < plan.steps * state["round"] // ROUNDS:
                inputs, targets = draw(rng)
                optimiser.param_groups[0]["lr"] = plan.learning_rate * _one_cycle(state["steps"] / plan.steps)
                with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
                    output = network(**_tensors(inputs))
                optimiser.zero_grad()
                loss(output.float(), torch.from_numpy(targets)).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
                optimiser.step()
                state["steps"] += 1
                state["frames"] += len(targets)
                advance(1)
            if validate and state["steps"]:
                found = float(validate(network.eval()))
                if found < state["loss"]:
                    state |= {"loss": found, "stale": 0, "best": copy.deepcopy(network.state_dict())}
                elif state["round"] > ROUNDS * 0.6:
                    state["stale"] += 1
            state["cpu_s"] += time.process_time() - started
            if checkpoint:
                with whole_file(checkpoint.path) as file:
                    saved = {"key": key, "network": network.state_dict(), "optimiser": optimiser.state_dict()}
                    torch.save(state | saved, file)
    if "best" in state:
        network.load_state_dict(state["best"])
    parameters = sum(one.numel() for one in network.parameters())
    budget = {"parameters": parameters, "steps": state["steps"], "frames": state["frames"]}
    return network.eval(), budget | {"cpu_s": round(state["cpu_s"])}


def _one_cycle(done: float) -> float:
    """The share of the learning rate: up over the first tenth, then down along a cosine."""
    return 0.05 + 9.5 * done if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2


def _tensors(inputs: Inputs) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in inputs.items()}


@torch.no_grad()
def predict(network: nn.Module, inputs: Inputs, chunk: int = 256) -> np.ndarray:
    starts = range(0, len(next(iter(inputs.values()))), chunk)
    parts = [network(**_tensors({k: v[start : start + chunk] for k, v in inputs.items()})) for start in starts]
    return torch.cat(parts).numpy()


def validation_loss(inputs: Inputs, targets: np.ndarray, loss: Loss = nn.functional.cross_entropy) -> Callable:
    """A `validate` for `fit`."""
    return lambda network: loss(torch.from_numpy(predict(network, inputs)), torch.from_numpy(targets)).item()
