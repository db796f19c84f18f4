"""Random programs with branches, threads, tasks, exceptions and repeated calls, as data and an interpreter."""

INTERPRETER = '''
import asyncio, json, os, random, threading, uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import httpx

import symrepl

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
client = httpx.Client(verify=False)


def request(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def said(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


@symrepl.tool(effect="read")
def roll(text):
    threading.Event().wait(os.urandom(1)[0] / 20000)
    if os.urandom(1)[0] < 64:
        raise LookupError(text)
    return os.urandom(2).hex()


def run(node):
    kind, *parts = node
    if kind == "ask":
        return said(client.post(URL, json=request(parts[0])))
    if kind == "fresh":
        return said(client.post(URL, json=request(f"{parts[0]} {uuid.uuid4()} {random.random()}")))
    if kind == "tool":
        return roll(parts[0])
    if kind == "branch":
        return run(parts[1] if run(parts[0]) < "8" else parts[2])
    if kind == "try":
        try:
            return run(parts[0])
        except (LookupError, httpx.HTTPError) as error:
            return type(error).__name__ + run(parts[1])
    if kind == "agent":
        with symrepl.agent(parts[0]):
            return run(parts[1])
    if kind == "threads":
        with ThreadPoolExecutor(len(parts)) as pool:
            return " ".join([done.result() for done in [pool.submit(run, part) for part in parts]])
    if kind == "tasks":
        return asyncio.run(race(parts))
    return " ".join(map(run, parts))


async def race(texts):
    """The answers in the order in which they came."""
    arrived = []

    async def ask(text):
        arrived.append(text + said(await aclient.post(URL, json=request(text))))

    async with httpx.AsyncClient(verify=False) as aclient:
        await asyncio.gather(*map(ask, texts), return_exceptions=True)
    return " ".join(arrived)


@symrepl.record
def main():
    return run(json.loads(Path("tree.json").read_text()))


if __name__ == "__main__":
    main()
'''


def random_tree(random, depth=3):
    def text():
        return random.choice(["same", "same", f"text-{random.randrange(1000)}"])

    def trees(count):
        return [random_tree(random, depth - 1) for _ in range(count)]

    if depth == 0:
        return [random.choice(["ask", "ask", "fresh", "tool"]), text()]
    match random.choice(["sequence", "branch", "try", "try", "agent", "threads", "threads", "tasks"]):
        case "branch":
            return ["branch", *trees(3)]
        case "try":
            return ["try", *trees(2)]
        case "agent":
            return ["agent", random.choice("xy"), *trees(1)]
        case "tasks":
            return ["tasks", *(text() for _ in range(random.randint(2, 4)))]
        case kind:
            return [kind, *trees(random.randint(2, 3))]


def text_places(node):
    """Each list and position at which a request's text stands."""
    if node[0] in ("ask", "fresh", "tool", "tasks"):
        return [(node, position) for position in range(1, len(node))]
    return [place for part in node[1:] if isinstance(part, list) for place in text_places(part)]
