"""The Keras network: layers, action distributions and normalisers. Private."""
