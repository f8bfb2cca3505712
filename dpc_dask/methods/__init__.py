"""What a config can name: one table each of scales, metrics, kernels, and rules."""
