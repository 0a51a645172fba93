"""Google's current runtime, libLiteRt."""
