"""The paper's Transformer and classifier, which see ten seconds at a time."""

import torch
from torch import Tensor, nn

WINDOW_S = 10
WIDTH = 128
_MASKED = -1e9


class PaperHead(nn.Module):
    """Embeddings [batch, 10, size] to the logit of someone being present, [batch, 10, 1].

    The layers carry the names that they have in the authors' checkpoints. `inlet` brings the embeddings
    of an encoder other than VGGish to the Transformer's width.
    """

    def __init__(self, inlet: nn.Module | None = None) -> None:
        super().__init__()
        self.inlet = inlet or nn.Identity()
        self.pe = nn.Embedding(WINDOW_S, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, dim_feedforward=WIDTH, dropout=0.2, batch_first=True)
        self.transformer = nn.TransformerEncoder(layer, num_layers=1, enable_nested_tensor=False)
        self._proj = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2))

    def class_logits(self, context: Tensor, usable: Tensor) -> Tensor:
        """The released model's two logits for each second: nobody, then somebody."""
        tokens = self.inlet(context) + self.pe.weight
        logits: Tensor = self._proj(self.transformer(tokens, src_key_padding_mask=(1 - usable) * _MASKED))
        return logits

    def forward(self, context: Tensor, usable: Tensor) -> Tensor:
        # The sigmoid of this difference is the softmax of the pair.
        nobody, somebody = torch.split(self.class_logits(context, usable), 1, dim=-1)
        difference: Tensor = somebody - nobody
        return difference
