"""The replay memory, and the minibatches that are drawn from it."""
