"""What the engine asks of a provider, and the rules that its replies must keep."""
