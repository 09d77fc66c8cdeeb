"""The runner: the only code that imports a framework.

It runs in the probed interpreter, Python 3.9 or newer, where nothing of ours is installed. So it imports only
the standard library, NumPy, the framework, and its own modules by relative import.
"""
