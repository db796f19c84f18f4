"""A shop's help desk in LangGraph: the price of an order, in euros, takes two lookups and a product.

python agent.py A-17
"""

import os
import sys

from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import symrepl

ORDERS = {"A-17": ("P4", 3), "B-22": ("P9", 2), "C-35": ("P2", 4)}
PRICES = {"P2": 11, "P4": 14, "P9": 23}


@tool
@symrepl.tool(effect="read")
def get_order(order_id: str) -> str:
    """Get an order's product and quantity."""
    if order_id not in ORDERS:
        return f"Error: there is no order {order_id}."
    product, quantity = ORDERS[order_id]
    return f"product_id: {product}, quantity: {quantity}"


@tool
@symrepl.tool(effect="read")
def get_price(product_id: str) -> str:
    """Get a product's unit price."""
    return f"{PRICES[product_id]} euros" if product_id in PRICES else f"Error: there is no product {product_id}."


TOOLS = [get_order, get_price]


def gives_the_total(reply: str, order_id: str) -> bool:
    product, quantity = ORDERS[order_id]
    return str(PRICES[product] * quantity) in reply


@symrepl.record(check=gives_the_total)
def help_desk(order_id: str) -> str:
    # The SDK reads OPENAI_BASE_URL and OPENAI_API_KEY.
    model = ChatOpenAI(model=os.environ.get("MODEL", "SmolLM3-3B"), temperature=0.7, max_tokens=96).bind_tools(TOOLS)

    def clerk(state: MessagesState) -> dict:
        return {"messages": [model.invoke([("system", "You are a shop's clerk. Be brief."), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(clerk).add_node("tools", ToolNode(TOOLS))
    graph.add_edge(START, "clerk").add_conditional_edges("clerk", tools_condition).add_edge("tools", "clerk")
    question = f"What is the total cost of order {order_id}?"
    return graph.compile().invoke({"messages": [("user", question)]}, {"recursion_limit": 10})["messages"][-1].text


if __name__ == "__main__":
    order_id = sys.argv[1] if sys.argv[1:] else "A-17"
    reply = help_desk(order_id)
    print("passed" if gives_the_total(reply, order_id) else "failed", repr(reply))
