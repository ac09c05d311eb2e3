"""DSI-State: each dialogue's slot-value state as a latent variable."""
