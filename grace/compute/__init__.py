"""Devices, pretrained models, training, tensors on disk and Ray workers."""
