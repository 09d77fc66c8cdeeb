"""Does this op work, in this dtype, on this device, in this version of this framework?

This package holds what users import and what the server and the workers share. It is imported into other
people's test runs, so importing it loads nothing else.
"""

__version__ = "0.1.0"
