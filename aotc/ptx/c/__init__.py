"""The translation of PTX to C, which the cpu target compiles. See docs/architecture.md."""
