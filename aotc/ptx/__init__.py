"""PTX as a program: its parser, what can be learned of its kernels, and its translation to C."""
