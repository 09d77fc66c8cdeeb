"""How long a server on an empty database takes to load the shipped reports and answer."""

import sys
import time

from measuring import server, verdict

start = time.perf_counter()
with server(bundled=True):
    seconds = time.perf_counter() - start
sys.exit(not verdict("seconds to the first answer", seconds, at_most=15))
