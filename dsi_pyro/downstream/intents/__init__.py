"""Few-shot intents: a fine-tuned encoder, a centroid for each intent, and a threshold for none."""
