"""The features of DSI-State: every word of a message, and the spans that could be values."""
