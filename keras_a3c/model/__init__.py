"""The Keras network: its layers, action distributions and normalisers. The package is private."""
