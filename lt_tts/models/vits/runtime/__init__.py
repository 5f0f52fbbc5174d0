"""VITS for speaking on the CPU, in ONNX Runtime and NumPy. Nothing here imports torch.

These modules mirror the inference pass of `Vits`, and read its weights by name. A change to that
pass must be made here too; tests/inference/test_vits_runtime.py compares the two.
"""
