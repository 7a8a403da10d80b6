"""The three places that show an explorer: JupyterLab through a comm, an anywidget, and a page of its own."""

from __future__ import annotations

import functools
import html
import json
import os
import re
import sys
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msnb.viz.caches import describe_caches
from msnb.viz.pictures.layout import warm_up

if TYPE_CHECKING:
    from msnb.viz.explorer import Explorer

COMM_TARGET = "msnb"
KEPT = 48
"""How many explorers the kernel answers for. Each holds its graphs, and the data of one run."""

KEPT_BYTES = 256 * 2**20
"""How much of that data they hold, beyond what the latest does. Then the oldest can no longer show values."""

_explorers: OrderedDict[str, Explorer] = OrderedDict()  # the most recently used last
_widgets: dict[str, list[Any]] = {}  # by the id of their explorer


def keep(explorer: Explorer) -> None:
    serve()
    _explorers[explorer.id] = explorer
    _explorers.move_to_end(explorer.id)
    while len(_explorers) > KEPT:
        forget(next(iter(_explorers)))
    _limit_data()


def _limit_data() -> None:
    latest, *others = reversed(_explorers.values())
    held, room = latest.arrays(), KEPT_BYTES
    for explorer in others:
        own = {key: size for key, size in explorer.arrays().items() if key not in held}
        if sum(own.values()) > room:
            explorer.forget_data()
        else:
            held, room = held | own, room - sum(own.values())


def kept() -> Mapping[str, Explorer]:
    return _explorers


def forget(explorer_id: str) -> None:
    _explorers.pop(explorer_id, None)
    for each in _widgets.pop(explorer_id, ()):
        each.close()  # ipywidgets keeps a widget, and so its payload, until then


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The reply to a page: {"result": ...} or {"error": message}."""
    try:
        if request["op"] == "caches":
            return {"result": describe_caches()}
        if request["explorer"] not in _explorers:
            return {"error": "The kernel no longer has this graph. Run the cell again."}
        _explorers.move_to_end(request["explorer"])
        explorer = _explorers[request["explorer"]]
        return {"result": explorer.answer(request)}
    except (Exception, KeyboardInterrupt) as error:  # the page is waiting, and is the only place to say so
        return {"error": str(error) or type(error).__name__}


def serve() -> None:
    """Answer JupyterLab from this kernel. Each request opens a comm, and its reply closes it."""
    import comm

    def reply(channel: Any, message: Any) -> None:
        channel.close(answer(message["content"]["data"]))

    comm.get_comm_manager().register_target(COMM_TARGET, reply)
    warm_up()


def static_folder() -> Path:
    """In a checkout it is the extension's own. A wheel has a copy."""
    packaged = Path(__file__).with_name("static")
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "extension" / "static"


@functools.cache
def _script() -> str:
    """The explorer's ES modules as one, since a widget and a lone page have nowhere to import from."""
    modules = []
    for path in sorted(static_folder().glob("*.js")):
        if not path.name.startswith(("lab", "remoteEntry")):
            source = path.read_text(encoding="utf-8")
            exported = re.findall(r"^export (?:async )?(?:function|const|class) (\w+)", source, re.M)
            source = re.sub(
                r'^import (\{[^}]*\}) from "\./(.*)";', r'const \1 = load("\2");', source, flags=re.M
            )
            source = re.sub(r"^export ", "", source, flags=re.M)
            modules.append(f'"{path.name}": () => {{\n{source}\nreturn {{ {", ".join(exported)} }};\n}},\n')
    return (
        f"const modules = {{\n{''.join(modules)}}};\n"
        "const loaded = {};\n"
        "const load = (name) => (loaded[name] ??= modules[name]());\n"
    )


def _style() -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(static_folder().glob("*.css")))


def page(payload: dict[str, Any]) -> str:
    data = json.dumps(payload).replace("<", "\\u003c")  # so that no text of the user's can end the script
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<title>{html.escape(payload["name"])}</title>\n<link rel="icon" href="data:,">\n'
        f'<style>{_style()}</style>\n<body class="msnb-page">\n'
        '<p class="msnb-loading">Loading the explorer…<noscript> It needs JavaScript.</noscript></p>\n'
        f'<script type="application/json" id="msnb-payload">{data}</script>\n'
        f'<script type="module">\n{_script()}load("hosts.js").showPage(load);\n'
        "</script>\n</body>\n</html>\n"
    )


@functools.cache
def _widget_class() -> Any:
    import anywidget
    import traitlets

    class ExplorerWidget(anywidget.AnyWidget):
        _esm = _script() + 'export default { render: (view) => load("hosts.js").showWidget(view, load) };\n'
        _css = _style()
        payload = traitlets.Dict().tag(sync=True)

    return ExplorerWidget


def widget(payload: dict[str, Any]) -> Any:
    def reply(sender: Any, message: Any, buffers: Any) -> None:
        sender.send({"ticket": message["ticket"], **answer(message["request"])})

    made = _widget_class()(payload=payload)
    made.on_msg(reply)
    _widgets.setdefault(payload["id"], []).append(made)
    return made


def needs_a_widget() -> bool:
    """Whether the front end is one that cannot load JupyterLab's extensions: VS Code or Colab."""
    return "google.colab" in sys.modules or any(name in os.environ for name in ("VSCODE_PID", "VSCODE_CWD"))


def widget_output(made: Any) -> dict[str, Any]:
    view = {"version_major": 2, "version_minor": 0, "model_id": made.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}
