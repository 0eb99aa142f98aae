"""The questions beyond posteriors. `CompiledModel` has a method for each, and imports it on first use."""
