"""What a run records as it goes: CSV files, TensorBoard and callbacks."""
