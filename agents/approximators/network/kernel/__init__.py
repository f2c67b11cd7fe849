"""The fused CPU kernel for the built-in stacks of layers. torch's autograd is its test.

Each file builds on those before it: units, layers, stack, population, engine.
"""
