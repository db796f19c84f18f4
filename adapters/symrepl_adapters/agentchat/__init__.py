"""AutoGen AgentChat and Magentic-One. WebSurfer's browser has an adapter of its own."""

import functools
import importlib

from symrepl.adapter import Adapter, when_imported

# The parts that need one of autogen-ext's extras, by the module that a program imports to use each.
_EXTRAS = {
    "autogen_ext.agents.file_surfer": "files",
    "autogen_ext.code_executors": "docker",
}


def _install_part(name: str) -> None:
    importlib.import_module(f"{__name__}.{name}").install()


def _install() -> None:
    # Tools first: if a later seam has moved, they are frozen all the same.
    _install_part("tools")
    for module, name in _EXTRAS.items():
        when_imported(module, functools.partial(_install_part, name))
    _install_part("speakers")


ADAPTER = Adapter(
    name="AgentChat",
    distribution="autogen-agentchat",
    tested=("0.7",),
    install=_install,
    preload=("autogen_agentchat.ui", "autogen_agentchat.tools", "autogen_ext.models.openai"),
)
