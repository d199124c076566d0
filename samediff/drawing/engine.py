"""Running the Graphviz library in pygraphviz's wheel.

It runs in a process of its own: on some tangles of clusters it crashes or never ends, and it cannot be interrupted.
"""

import subprocess
import sys

from samediff.core.errors import GraphError

_SECONDS = 20
_PROGRAM = """
import sys
engine, file_format, *sys.path = sys.argv[1:]
import pygraphviz
graph = pygraphviz.AGraph().from_string(sys.stdin.buffer.read())
sys.stdout.buffer.write(graph.draw(format=file_format, prog=engine))
"""


def run_graphviz(engine: str, source: str, file_format: str) -> bytes:
    """What the layout `engine` makes of the DOT `source`."""
    command = [sys.executable, "-I", "-c", _PROGRAM, engine, file_format, *map(str, sys.path)]
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise GraphError(f"Graphviz did not finish the picture in {_SECONDS} s") from None
    messages = done.stderr.decode(errors="replace").splitlines()
    # After an error Graphviz may carry on, and leave out what it could not place.
    errors = [line for line in messages if line.startswith("Error:")]
    if done.returncode or errors:
        reason = (errors or messages or ["no message"])[-1]
        raise GraphError(f"Graphviz could not draw the picture (exit status {done.returncode}): {reason}")
    return done.stdout
