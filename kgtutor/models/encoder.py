"""What an encoder must provide."""

from typing import Any

from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph


class Encoder(nn.Module):
    """From the stored vectors to those that are scored. This one passes them on as they are.

    Subclass it and write `forward`. `graph` holds training facts only, and `width` is that of
    the vectors that the scoring function needs.
    """

    uses: tuple[str, ...] = ()  #: The optional settings that it reads, such as "layers"
    reads_relations = False  #: Does it need a vector of `width` for each relation and inverse?

    def __init__(self, graph: KnowledgeGraph, settings: Any, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.input_shape = graph.num_entities, width  # of the table that the model stores for it

    def forward(self, entities: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """The stored tables -> the entities' vectors [N, width], and the relations'."""
        return entities, relations
