"""What every other folder may use: errors, settings, randomness, devices, safe writing and batches."""
