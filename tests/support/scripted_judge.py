"""A script for the model server that plays every judge. It blames the step that holds `MARK`, if it was shown one."""

import json
import re

from support.trace_builder import message_log

MARK = "the total is 41"
PROVIDERS = ("anthropic:judge", "openai:judge")
JUDGES = ("weigh", "all-at-once", "step-by-step", "binary-search", "continual")
_STEP = re.compile(r'^<step n="(\d+)"[^\n]*>\n(.*?)^</step>', re.DOTALL | re.MULTILINE)


def faulty_log(steps=8, at=5, padding=0):
    """With `padding`, the mark stands in the middle of a long step."""
    filler = " and so on" * padding
    turns = [
        (("planner", "adder")[index % 2], f"Part {index}{filler}, {MARK if index == at else 'all is well'}{filler}.")
        for index in range(1, steps)
    ]
    return message_log("Add up the invoices.", *turns)


def chat_record(trace, **fields):
    messages = [{"role": step.reply.role, "name": step.agent, "content": step.text} for step in trace.steps]
    return json.dumps({"success": False, "messages": messages} | fields)


def shape_of(request):
    if "output_config" in request.body:
        return request.body["output_config"]["format"]["schema"]["title"]
    if "response_format" in request.body:
        return request.body["response_format"]["json_schema"]["name"]
    return re.findall(r'"title": "(\w+)"', json.dumps(request.body).replace('\\"', '"'))[-1]


def ranking(step, quote=MARK):
    return json.dumps({"suspects": [{"reason": "It adds wrongly.", "step": step, "quote": quote}]})


def judge(request):
    shown = {int(number): text for number, text in _STEP.findall(request.text)}
    marked = [number for number, text in shown.items() if MARK in text]
    evidence = {"reason": "It adds wrongly.", "quote": MARK}
    cited = [evidence | {"step": step} for step in marked]
    match shape_of(request):
        case "Ranking":
            return json.dumps({"suspects": cited})
        case "Verdict":
            return json.dumps(evidence | {"mistake": max(shown) in marked})
        case "Half":
            last_of_first = int(re.search(r"first half \(.*?(\d+)\)", request.last)[1])
            return json.dumps({"reason": "There.", "half": "first" if marked[0] <= last_of_first else "second"})
        case "Evidence":
            return json.dumps(evidence)
    hit = re.search(rf"^step (\d+): .*{MARK}", request.last, re.MULTILINE)
    read = [{"first": int(hit[1]), "last": int(hit[1])}] if hit else []
    return json.dumps({"read": read, "search": [] if cited or read else [MARK], "suspects": cited})


def in_turn(*replies):
    """These replies, and then the judge's."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else judge(request)
