"""Every known fault of an engine, and its remedy."""
