"""The native runtimes, each behind the protocol in core/engine.py."""
