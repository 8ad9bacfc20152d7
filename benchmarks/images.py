"""Embeddings of images for the benchmarks: a pretrained ResNet-18, run in numpy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import zoom

from benchmarks import data
from labelgraph._core.atomic import replacing

_MODEL = "timm/resnet18.a1_in1k"
# The network halves an image five times, so the 28 pixels of a side are first made 84.
_ZOOM = 3
# ImageNet's mean and deviation of each colour.
_MEAN, _DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def fashion_embeddings(n: int = 3000) -> data.Data:
    """512 numbers for each of Fashion-MNIST's first n images. They are cached."""
    pixels, y = (part[:n] for part in data.fashion_mnist())
    path = data.CACHE / f"fashion-resnet18-{n}.npy"
    if not path.exists():
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file

        weights = load_file(hf_hub_download(_MODEL, "model.safetensors"))
        batches = np.array_split(pixels.reshape(n, 28, 28) / 255, -(-n // 32))
        vectors = np.vstack([_resnet(weights, batch) for batch in batches])
        data.CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, vectors)
    return np.load(path), y


def _windows(images: np.ndarray, size: int, stride: int) -> np.ndarray:
    margin = (size // 2, size // 2)
    padded = np.pad(images, ((0, 0), margin, margin, (0, 0)))
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def _resnet(weights: dict[str, np.ndarray], grey: np.ndarray) -> np.ndarray:
    def layer(images: np.ndarray, convolution: str, norm: str, stride: int) -> np.ndarray:
        filters = weights[f"{convolution}.weight"]
        windows = _windows(images, filters.shape[-1], stride)
        result = np.tensordot(windows, filters, ([3, 4, 5], [1, 2, 3]))
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return (result - weights[f"{norm}.running_mean"]) * scale + weights[f"{norm}.bias"]

    images = (zoom(grey, (1, _ZOOM, _ZOOM), order=1)[..., None] - _MEAN) / _DEVIATION
    images = _windows(layer(images, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(4, 5))
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        inner = layer(images, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).clip(0)
        if shrinks:
            images = layer(images, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        images = (images + layer(inner, f"{block}.conv2", f"{block}.bn2", 1)).clip(0)
    return images.mean(axis=(1, 2))
