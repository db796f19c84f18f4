"""A library's help desk in CrewAI: a clerk finds a book's shelf, and a writer answers the reader.

python crew.py Emma
"""

import sys

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

import symrepl

SHELVES = {"emma": "B4", "dracula": "F7", "ulysses": "K2"}


@tool
@symrepl.tool(effect="read")
def find_shelf(title: str) -> str:
    """Get the shelf that a book is on."""
    shelf = SHELVES.get(title.strip().lower())
    return f"{title} is on shelf {shelf}." if shelf else f"Error: there is no book called {title}."


def names_the_shelf(reply: str, title: str, model: str = "") -> bool:
    return title.lower() in SHELVES and SHELVES[title.lower()] in reply


@symrepl.record(check=names_the_shelf)
def help_desk(title: str, model: str = "SmolLM2-360M-Instruct") -> str:
    # The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY.
    llm = LLM(model=model, provider="openai", temperature=0.7, max_tokens=48)
    clerk = Agent(role="Clerk", goal="Find books.", backstory="You use tools.", tools=[find_shelf], llm=llm, max_iter=3)
    writer = Agent(role="Writer", goal="Answer readers.", backstory="You are brief.", llm=llm)
    find = Task(description="Which shelf is the book {title} on?", expected_output="The shelf.", agent=clerk)
    answer = Task(description="Tell the reader where {title} is.", expected_output="One sentence.", agent=writer)
    return Crew(agents=[clerk, writer], tasks=[find, answer]).kickoff(inputs={"title": title}).raw


if __name__ == "__main__":
    title = " ".join(sys.argv[1:]) or "Emma"
    reply = help_desk(title)
    print("passed" if names_the_shelf(reply, title) else "failed", repr(reply))
