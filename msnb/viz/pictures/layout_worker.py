"""The program that runs Graphviz: a line of JSON with graphs comes in, and one with outputs goes out.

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
            request = json.loads(line)
            graphs = (pygraphviz.AGraph(string=text) for text in request["graphs"])
            answer: object = {
                "outputs": [g.draw(format=request["format"], prog="dot").decode() for g in graphs]
            }
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
