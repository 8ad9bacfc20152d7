"""
Images
======

Is this a bag, a boot, a dress, a sandal or a pair of trousers? A pretrained model turns each image
into numbers, and three labels of each class do the rest. This needs the extra ``image``, and
downloads a model of 90 MB.

The images are Zalando's Fashion-MNIST. Debian's package ``dataset-fashion-mnist`` brings them.
"""

import gzip
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

import labelgraph as lg


def read(name, header):
    path = Path("/usr/share/datasets/fashion-mnist", f"t10k-{name}-ubyte.gz")
    return np.frombuffer(gzip.decompress(path.read_bytes()), "u1", offset=header)


pixels = read("images-idx3", 16).reshape(-1, 28, 28)
classes = {1: "trousers", 3: "dress", 5: "sandal", 8: "bag", 9: "boot"}
truth = pd.Series(read("labels-idx1", 8)).map(classes).dropna()[:100]
photos = pd.DataFrame({"photo": [Image.fromarray(pixels[at]) for at in truth.index]}, truth.index)

# %%
# Fit
# ---
# The column holds PIL images here. It could as well hold their paths, or their encoded bytes.

labels = truth.groupby(truth).head(3)
model = lg.GraphClassifier(image_model="facebook/dinov2-small").fit(photos, labels)
results = model.results().drop(labels.index)
print(f"{(results['prediction'] == truth[results.index]).mean():.0%} of the others are right.")
print(model.summary())

# %%
# Look at the predictions
# -----------------------
# Each line has the images of one predicted class, from the surest to the least sure.

figure, axes = plt.subplots(len(classes), figsize=(9, 3), layout="constrained")
ranked = results.sort_values("confidence", ascending=False)
for ax, (name, rows) in zip(axes, ranked.groupby("prediction"), strict=False):
    ax.imshow(np.hstack(pixels[rows.index]), cmap="gray_r")
    ax.set(xticks=[], yticks=[14], yticklabels=[name], anchor="W", frame_on=False)
plt.show()
