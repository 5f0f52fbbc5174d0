"""The model families, one to a folder.

Importing a family registers its networks. It does not import the family's training code, so
inference never imports Lightning.
"""
