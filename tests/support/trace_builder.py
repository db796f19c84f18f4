"""Small traces written out step by step, in the shape that a bundle or a message log gives them."""

from symrepl._trace import Message, Prompts, Step, ToolCall, ToolSpec, Trace


def spec(name, description, **parameters):
    schema = {key: {"type": kind} for key, kind in parameters.items()}
    return ToolSpec(name, description, {"type": "object", "properties": schema, "required": list(schema)})


FIND_ORDER = spec("find_order", "Look up an order.", order_id="string")
GET_TRACKING = spec("get_tracking", "Say where a parcel is.", tracking_number="string")
REFUND = spec("refund", "Pay an order back.", order_id="string")


class Recorded:
    """Model and tool steps. Each agent keeps its own conversation, and every call has the same id."""

    def __init__(self, task, *, tools=(), system=None, agent="clerk"):
        self.task, self.steps = task, []
        self._prompts, self._history, self._pending, self._tools = Prompts(), {}, {}, {}
        self.brief(agent, task, tools=tools, system=system)

    def brief(self, agent, text, *, tools=None, system=None):
        """Hand the run to an agent, with a user message."""
        self._agent = agent
        self._tools[agent] = tuple(self._tools.get(agent, ()) if tools is None else tools)
        opening = [Message("system", system)] if system else []
        self._pending.setdefault(agent, []).extend([*opening, Message("user", text)])
        return self

    def say(self, text, *calls, stop_reason="stop"):
        reply = Message("assistant", text, tool_calls=tuple(ToolCall("call_0", *call) for call in calls))
        prompt, new = self._prompts.add(self._pending[self._agent], self._history.get(self._agent))
        self._history[self._agent], self._pending[self._agent] = prompt, [reply]
        shown = {"prompt": prompt, "new_messages": new, "tools": self._tools[self._agent]}
        return self.step("model", output=str(reply), reply=reply, stop_reason=stop_reason, **shown)

    def ran(self, name, arguments, output=None, *, error=None):
        self.returned(error or output)
        return self.step("tool", name=name, arguments=arguments, output=output, error=error)

    def returned(self, text):
        """A result that reaches the model with no step of its own."""
        self._pending[self._agent].append(Message("tool", text, tool_call_id="call_0"))
        return self

    def call(self, name, arguments, output=None, *, error=None):
        return self.say("", (name, arguments)).ran(name, arguments, output, error=error)

    def step(self, kind, **fields):
        self.steps.append(Step(index=len(self.steps), kind=kind, **{"agent": self._agent} | fields))
        return self

    def trace(self, outcome="failed"):
        steps = tuple(self.steps)
        return Trace(id="t", source="t", steps=steps, task=self.task, outcome=outcome, result=steps[-1].output)


def message_log(task, *turns):
    """The task from a user, then a message for each (agent, text) or (agent, Message)."""
    said = [(None, Message("user", task))]
    said += [(agent, Message("assistant", text) if isinstance(text, str) else text) for agent, text in turns]
    steps = tuple(
        Step(index=index, kind="message", agent=agent, output=str(message), reply=message)
        for index, (agent, message) in enumerate(said)
    )
    return Trace(id="t", source="t", steps=steps, format="chat", task=task, outcome="failed")
