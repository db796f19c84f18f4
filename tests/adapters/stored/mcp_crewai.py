from crewai import Agent, Crew, Task
from crewai.mcp import MCPServerStdio, MCPToolResolver

import symrepl


def ask(**tools):
    clerk = Agent(role="Clerk", goal="Buy", backstory="Thrifty", llm="gpt-4o", **tools)
    return Crew(agents=[clerk], tasks=[Task(description="Go", expected_output="A word", agent=clerk)]).kickoff().raw


@symrepl.record
def main():
    by_url = MCPToolResolver(None, None)._resolve_external("http://127.0.0.1:60783/mcp")
    return [ask(mcps=[MCPServerStdio(command="python3", args=["shop.py"])]), ask(tools=by_url)]


if __name__ == "__main__":
    main()
