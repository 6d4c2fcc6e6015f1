"""Running an encoder over recordings, into the cache."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from passerby.arrays import Floats
from passerby.audio.stream import Stream
from passerby.detection.model import Model
from passerby.detection.model_info import ModelInfo
from passerby.parallel import open_workers
from passerby.progress import Progress
from passerby.training.cache import CachedStream, EmbeddingCache, encoder_digest
from passerby.training.encoders.base import Encoder
from passerby.training.export import write_model


@dataclass(frozen=True)
class Encoding:
    """Where embeddings are kept, and what computes the missing ones."""

    cache: EmbeddingCache
    workers: int | None
    scheduler: str | None
    device: str

    def run(
        self, encoder: Encoder, streams: Sequence[Stream], progress: Progress
    ) -> tuple[Path, list[CachedStream]]:
        """A model file that holds `encoder`, and the embeddings of `streams`."""
        path = encoder.model_file or self._stored(encoder)
        # A local GPU is reached through PyTorch, so that training needs no second GPU runtime.
        on_gpu = self.device == "cuda" and self.scheduler is None
        model = Model.load(path, "cpu" if on_gpu else self.device)
        embed = partial(_embed_on_gpu, encoder.cuda()) if on_gpu else None
        # TF32 would move embeddings by more than the cache's rounding does.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with open_workers(self.workers, self.scheduler) as workers, exact:
            cached = self.cache.fill(model, streams, workers, progress, embed)
        encoder.cpu()
        return path, cached

    def _stored(self, encoder: Encoder) -> Path:
        """Write the encoder beside its embeddings, where a cluster's workers can read it too."""
        scratch = self.cache.folder / f".unfinished-{uuid.uuid4().hex}.onnx"
        info = ModelInfo(
            front_end=encoder.front_end, embedding_size=encoder.embedding_size, outputs=("pedestrian",)
        )
        try:
            write_model(scratch, encoder, _NoHead(), info)
            path = self.cache.folder / encoder_digest(Model.load(scratch)) / "encoder.onnx"
            path.parent.mkdir(exist_ok=True)
            return scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


class _NoHead(nn.Module):
    def forward(self, context: Tensor, usable: Tensor) -> Tensor:
        return context[..., :1] * usable.unsqueeze(2)


@torch.no_grad()
def _embed_on_gpu(encoder: Encoder, samples: Floats) -> Floats:
    embeddings: Floats = encoder(torch.from_numpy(encoder.front_end.mel(samples)).cuda()).cpu().numpy()
    return embeddings
