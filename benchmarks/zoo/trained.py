"""Models with published weights, which are downloaded from Hugging Face on first use."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import nn

from . import signals

PIPER_DECODER_INPUT = "/Mul_7_output_0"


def piper_voice() -> Path:
    """The whole ONNX model, from text to sound. Its HiFi-GAN decoder is its last part."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", name))


def wav2vec2_features() -> nn.Module:
    model = signals.wav2vec2_features()
    parts = ["0.conv.weight", "0.layer_norm.weight", "0.layer_norm.bias"]
    parts += [f"{layer}.conv.weight" for layer in range(1, 7)]
    with safe_open(
        hf_hub_download("facebook/wav2vec2-base-960h", "model.safetensors"), "pt"
    ) as file:
        weights = [file.get_tensor(f"wav2vec2.feature_extractor.conv_layers.{p}") for p in parts]
    model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
    return model.eval().requires_grad_(False)
