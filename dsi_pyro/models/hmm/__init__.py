"""DSI-HMM, which has a Markov chain on the domain."""
