"""AutoGen AgentChat and Magentic-One. WebSurfer's browser has an adapter of its own."""

from symrepl.adapter import Adapter
from symrepl_adapters.agentchat import code, speakers, tools


def _install() -> None:
    speakers.install()
    tools.install()
    code.install()


ADAPTER = Adapter(
    name="AgentChat",
    distribution="autogen-agentchat",
    tested=("0.7",),
    install=_install,
    preload=("autogen_agentchat.teams", "autogen_ext.models.openai"),
)
