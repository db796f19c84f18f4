"""The program of the bundles beside it. Its credentials are made up."""

import collections
import os
import random
import subprocess
import sys
import time

import httpx
import numpy

import symrepl

client = httpx.Client()


def ask(text):
    body = {"model": "small", "messages": [{"role": "user", "content": text}]}
    reply = client.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]


@symrepl.tool(effect="read")
def account(token, counts, weights):
    return {"dsn": "host=db password=Pl4nted-dsn", "pwd": "Pl4nted with spaces", "token": "A17"}


@symrepl.tool(effect="irreversible")
def back_up(command):
    raise subprocess.CalledProcessError(2, command)


@symrepl.record(check=lambda result, *args: "refunded" in result)
def main(question, token):
    symrepl.current_run().describe(task_id="t1", conversation_id="c1", tags={"desk": "north"})
    found = account(token, collections.Counter("abb"), numpy.arange(3))
    page = client.get("http://127.0.0.1:8765/page", params={"X-Amz-Signature": "Pl4nted0signature0123"})
    client.post(os.environ["SLACK_WEBHOOK_URL"], json={"text": question})
    try:
        back_up(["pg_dump", "--password", "Pl4nted-flag"])
    except subprocess.CalledProcessError as error:
        ask(f"{error} {found} {page.cookies['sid']} {random.random()} {time.time()}")
    return ask(question)


if __name__ == "__main__":
    print(main(*sys.argv[-2:]))
