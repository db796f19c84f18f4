import os
import shutil

import pytest

from support.model_server import ModelServer, echo
from support.project import Project, Workers

pytest.register_assert_rewrite("support.conformance", "support.stacks")

# No test may call out, whatever the developer's shell has set.
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    OTEL_SDK_DISABLED="true",
    ORT_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    # Tests edit a program within the second in which they wrote it, which cached bytecode would miss.
    PYTHONDONTWRITEBYTECODE="1",
)
for name in ("SYMREPL_DIR", "SYMREPL_DISABLE", "SYMREPL_MODEL", "PYTHONHASHSEED"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def _workplace(tmp_path_factory):
    os.environ["CREWAI_STORAGE_DIR"] = str(tmp_path_factory.mktemp("crewai"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    workers = Workers()
    with ModelServer() as server:
        yield tmp_path_factory.mktemp("project"), server, server.site, workers
    workers.close()


@pytest.fixture
def project(_workplace, monkeypatch):
    """An empty project as the working folder, with the SDKs pointed at `project.server`, which echoes."""
    folder, server, site, workers = _workplace
    for entry in folder.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    server.script, server.site = echo, site
    for seen in (server.requests, server.other, server.rejected):
        seen.clear()
    monkeypatch.chdir(folder)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return Project(folder, server, workers)


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("SYMREPL_NO_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
