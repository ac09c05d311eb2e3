"""Text: the pretrained encoder, and what is known of each language."""
