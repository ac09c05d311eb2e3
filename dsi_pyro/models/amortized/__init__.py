"""DSI-base and DSI-GM (Min et al., 2020), whose guide is a network over each turn."""
