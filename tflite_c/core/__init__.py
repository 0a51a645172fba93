"""Running a model on any engine. Nothing here knows a library."""
