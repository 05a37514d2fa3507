"""The longer jobs of ./dev."""
