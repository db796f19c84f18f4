import json

from support.stored import everything_stored

KEY, INSIDE = "Zq7hunter2Pl4nted9", "Yw3hunter2Pl4nted5"
PROGRAM = """
import json, os
import boto3, symrepl

@symrepl.record
def main():
    session = boto3.Session("testing", "testing", region_name="us-east-1")
    store = session.client("secretsmanager", endpoint_url=os.environ["OPENAI_BASE_URL"])
    plain, parts = (store.get_secret_value(SecretId=name)["SecretString"] for name in ("plain", "parts"))
    return [bool(plain), sorted(json.loads(parts))]

if __name__ == "__main__":
    main()
"""


def test_what_a_secrets_manager_answers_is_not_stored_and_the_run_replays(project):
    answers = iter([KEY, json.dumps({"mailer": INSIDE, "port": 25})])
    project.server.site = lambda method, path, body, headers: {"SecretString": next(answers)}
    bundle = project.record(PROGRAM)
    assert "hunter2" not in everything_stored(project.folder / ".symrepl")
    replay = project.replay(bundle)
    assert (replay.status, replay.result) == ("reproduced", [True, ["mailer", "port"]])
