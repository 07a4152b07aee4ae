"""Simulations that own their loop and call the agent, and discounting by their clock."""
