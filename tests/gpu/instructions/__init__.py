"""PTX instructions against oracles that were written from the PTX ISA, in exact arithmetic.

Each table lists forms of instructions with their meanings. package.py makes kernels of them. On a
GPU the tests check the oracles, and on the cpu target they check the translator against those.
They need only NumPy, which is all that the GPU kit brings.
"""
