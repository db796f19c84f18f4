from support.programs import program

ROOTS = """
import ssl
import certifi

@symrepl.tool(effect="read")
def roots():
    return trusted.cert_store_stats()["x509_ca"]
"""


def test_only_a_replay_goes_without_the_public_roots_and_a_missing_file_still_raises(project):
    body = """
        global trusted
        trusted = ssl.create_default_context(cafile=certifi.where())
        log(trusted.cert_store_stats()["x509_ca"] > 0)
        ssl.create_default_context(cafile=f"missing-{roots()}.pem")
    """
    bundle = project.record(program(body, ROOTS, client=""))
    replay = project.replay(bundle, allow=["files"])
    assert (replay.status, replay.error.partition(":")[0]) == ("reproduced", "FileNotFoundError")
    project.fork(bundle, 0, allow=["files"])
    assert project.effects == ["True", "False", "True"]
