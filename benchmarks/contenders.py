"""What `make bench` times beside `detect`: `python contenders.py NAME FILE`. Each uses every core."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
PIECE_S = 60
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def on_every_core(path, make_listener):
    """Each thread decodes its own share of the file to 16 kHz mono, and has its own listener."""
    info = soundfile.info(path)
    edges_s = np.linspace(0, info.frames // info.samplerate, CORES + 1).astype(int)

    def work(first_s, end_s):
        listen, results = make_listener(), []
        with soundfile.SoundFile(path) as file:
            file.seek(first_s * info.samplerate)
            for at_s in range(first_s, end_s, PIECE_S):
                block = file.read(min(PIECE_S, end_s - at_s) * info.samplerate, "float32", always_2d=True)
                mono = block[:, 0] if info.channels == 1 else (block[:, 0] + block[:, 1]) / 2
                mono = mono if info.samplerate == RATE else soxr.resample(mono, info.samplerate, RATE)
                results += listen(mono.reshape(-1, RATE))
        return results

    with ThreadPoolExecutor(CORES) as threads:
        return [result for part in threads.map(work, edges_s[:-1], edges_s[1:]) for result in part]


def floor():
    return lambda seconds: list(seconds[:, 0])


def yamnet():
    """One window a second. One interpreter on each core is faster than one with several threads."""
    from ai_edge_litert.interpreter import Interpreter

    weights = Path(os.environ.get("PASSERBY_DATA", "../shared")) / "weights" / "yamnet.tflite"
    interpreter = Interpreter(str(weights), num_threads=1)
    interpreter.allocate_tensors()
    (inlet,), (outlet,) = interpreter.get_input_details(), interpreter.get_output_details()

    def score(second):
        interpreter.set_tensor(inlet["index"], second[: inlet["shape"][0]])
        interpreter.invoke()
        return interpreter.get_tensor(outlet["index"])[0, 0]

    return lambda seconds: list(map(score, seconds))


def paper():
    """The paper's network with random weights, which cost the same."""
    import torch

    from passerby.training.encoders.vggish import PaperVggishEncoder, Vggish
    from passerby.training.paper_head import WINDOW_S, PaperHead

    torch.set_num_threads(1)
    encoder, head = (
        PaperVggishEncoder(Vggish()).eval().to(memory_format=torch.channels_last),
        PaperHead().eval(),
    )

    @torch.inference_mode()
    def score(seconds):
        embeddings = encoder(torch.from_numpy(encoder.front_end.mel(seconds))).view(-1, WINDOW_S, 128)
        return head(embeddings, torch.ones(embeddings.shape[:2])).flatten().tolist()

    return score


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    print(len(on_every_core(sys.argv[2], {"floor": floor, "yamnet": yamnet, "paper": paper}[sys.argv[1]])))
