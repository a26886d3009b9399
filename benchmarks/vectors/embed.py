"""Writes ResNet-18's embedding of each image in one .npz file to another. It runs in a Python that has timm."""

import sys

import numpy as np
import timm
import torch

NAME, BATCH_SIZE = "resnet18.a1_in1k", 16

if __name__ == "__main__":
    network = timm.create_model(NAME, pretrained=True, num_classes=0).eval()
    mean, spread = (torch.tensor(network.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    images = torch.from_numpy(np.load(sys.argv[1])["images"]).permute(0, 3, 1, 2)
    with torch.inference_mode():
        vectors = [network((batch / 255 - mean) / spread) for batch in torch.split(images, BATCH_SIZE)]
    np.savez(sys.argv[2], vectors=torch.cat(vectors).numpy())
