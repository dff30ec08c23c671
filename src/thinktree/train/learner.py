"""What the training loop asks of a judge or a proposer, and the adapters that both learn in."""

import logging
import random
import re
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from thinktree.core.errors import InputError
from thinktree.models.scorer import pretrained
from thinktree.train.options import Options

_NOT_ADAPTED = re.compile(r"experts|router|\.gate$|vision|visual|audio|projector")


class Batch(NamedTuple):
    loss: Tensor
    tokens: int
    epochs: float  # the share of the good examples that it drew


class Learner(ABC):
    network: Any  # a peft model
    dropout: pretrained.Dropout
    memory: dict[str, Any]  # plain values that a checkpoint keeps
    stops_early = False  # once validation is perfect or stops rising, unless the epochs are set

    @abstractmethod
    def batch(self, chance: random.Random) -> Batch: ...

    @abstractmethod
    def validate(self, seconds: float) -> dict[str, Any]:
        """Measures on held-out states. The first call settles how many: as many as fit in `seconds`."""


def _adaptable(network: Any) -> str | list[str]:
    """All linear layers of the text model, but not a router or its experts, each of which sees few of the tokens."""
    if not any(_NOT_ADAPTED.search(name) for name, _ in network.named_modules()):
        return "all-linear"
    linear = [name for name, module in network.named_modules() if isinstance(module, torch.nn.Linear)]
    return [name for name in linear if ".layers." in name and not _NOT_ADAPTED.search(name)]


def adapted(options: Options, judge: bool) -> tuple[Any, Any]:
    """The base model with new LoRA adapters, and its tokenizer."""
    kind = AutoModelForSequenceClassification if judge else AutoModelForCausalLM
    source = str(options.model)
    with torch.random.fork_rng([]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="peft")
        torch.manual_seed((options.seed or 0) % 2**63)
        network, tokenizer = pretrained.load(kind, source, str(options.device), bool(options.four_bit), judge)
        layers = getattr(network.base_model, "layers", ())
        if options.layers and not layers:
            logging.getLogger("thinktree").warning("The layers of %s cannot be cut short, so all are used.", source)
        config = LoraConfig(
            task_type="SEQ_CLS" if judge else "CAUSAL_LM",
            r=options.rank or 1,
            lora_alpha=options.alpha or 1,
            lora_dropout=options.dropout or 0,
            target_modules=_adaptable(network),
            # peft's own way to say which layers make up the model, so that peft alone can load the folder.
            layer_replication=[(0, options.layers)] if options.layers and options.layers < len(layers) else None,
        )
        if hasattr(network, "score"):
            torch.nn.init.zeros_(network.score.weight)  # no opinion yet
        try:
            network = get_peft_model(network, config)
        except ValueError as error:
            raise InputError(f"{source} cannot take LoRA adapters ({error}). Use another model.") from error
    config.base_model_name_or_path = source
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()  # small updates vanish in 16 bits
    return network.eval(), tokenizer
