"""Rules whose evidence is what the code did: its calls, shapes, graph and exceptions.

They use no fit, step or convergence metric, so they are annotated with `RunStructure`.
"""
