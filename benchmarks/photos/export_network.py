"""Writes the script's network as ONNX, to the path that is given. It runs in a Python that has timm."""

import sys

import timm
import torch

NAME, SIDE = "mobilenetv3_large_100.ra_in1k", 128

if __name__ == "__main__":
    network = timm.create_model(NAME, pretrained=True).eval()
    network.forward = network.forward_features
    torch.onnx.export(network, (torch.zeros(1, 3, SIDE, SIDE),), sys.argv[1], dynamo=False, input_names=["planes"])
