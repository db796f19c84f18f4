"""An MCP server with two tools, written to the protocol, since one built on the SDK takes a second to start.

As a script it serves stdio. `site` serves HTTP, as `project.server.site`.
"""

import json
import sys

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TOOLS = [
    {"name": "findPrice", "description": "Find.", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}},
    {"name": "order", "description": "Order.", "inputSchema": SCHEMA, "outputSchema": SCHEMA},
]


def log(line):
    with open("effects.log", "a") as file:  # noqa: PTH123
        print(line, file=file)


def answer(method, params):
    if method == "initialize":
        log("started")
        info = {"name": "shop", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": "Open daily."}]}
    if method != "tools/call" or params["arguments"]["item"] == "unknown":
        return None
    log(params["name"])
    text = f"{params['name']}: 3"
    if params["arguments"]["item"] == "advice":
        asking = {"messages": [{"role": "user", "content": {"type": "text", "text": "Advise."}}], "maxTokens": 9}
        send({"jsonrpc": "2.0", "id": "s", "method": "sampling/createMessage", "params": asking})
        text = json.loads(input())["result"]["content"]["text"]
    return {"content": [{"type": "text", "text": text}], "structuredContent": params["arguments"]}


def response(request):
    result = answer(request["method"], request.get("params"))
    outcome = {"error": {"code": -32601, "message": "No such thing"}} if result is None else {"result": result}
    return {"jsonrpc": "2.0", "id": request["id"], **outcome}


def site(method, path, body, headers):
    request = json.loads(body or "{}")
    return response(request) if "id" in request else ((202 if method == "POST" else 405), {}, b"")


def send(message):
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            send(response(request))
