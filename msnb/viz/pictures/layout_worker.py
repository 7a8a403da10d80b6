"""The program that runs Graphviz: a line of JSON with DOT comes in, and one with SVG or an error goes out.

It is run by its path and imports nothing of msnb, so that it starts quickly.
"""

import json
import signal
import sys


def main() -> None:
    # Jupyter interrupts the kernel's whole process group. The kernel ends this process if it has to.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    import pygraphviz

    for line in sys.stdin:
        try:
            svg = pygraphviz.AGraph(string=json.loads(line)).draw(format="svg", prog="dot")
            answer = {"svg": svg.decode()}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
