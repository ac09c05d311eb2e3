"""From text to tensors: candidates, their spelling, and their embeddings."""
