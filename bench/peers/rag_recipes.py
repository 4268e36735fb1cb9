"""The two usual ways to give passages to a model in LangGraph and Pydantic AI: in the system prompt, or by a tool.

Each function returns `say(conversation, question)`. With no `search`, it is a plain agent with tools.
"""

from collections import defaultdict

from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from perdure.llm.citations import INSTRUCTION

SEARCH = {
    "name": "retrieve",
    "description": "Search the knowledge base.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}


def listed(passages):
    return "\n\n".join(f"[{number}] {passage}" for number, passage in enumerate(passages, 1))


def functions(workload, search, by_tool):
    """Each tool's definition, and what runs it."""
    results = workload.results
    tools = [(function, lambda order_id: results[order_id]) for function in workload.tools]
    return [*tools, (SEARCH, lambda query: listed(search(query)))] if by_tool else tools


def system_prompt(workload, search, by_tool, question):
    if search is None:
        return workload.instructions
    passages = [] if by_tool else [listed(search(question))]
    return "\n\n".join([workload.instructions, INSTRUCTION, *passages])


def langgraph(url, workload, search, by_tool):
    tools = [
        StructuredTool(name=tool["name"], description=tool["description"], args_schema=tool["parameters"], func=run)
        for tool, run in functions(workload, search, by_tool)
    ]
    model = ChatOpenAI(model="scripted", base_url=url, api_key="unused", use_responses_api=False).bind_tools(tools)

    def answer(state):
        question = next(message.content for message in reversed(state["messages"]) if message.type == "human")
        system = system_prompt(workload, search, by_tool, question)
        return {"messages": [model.invoke([("system", system), *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("answer", answer)
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "answer")
    builder.add_conditional_edges("answer", tools_condition)
    builder.add_edge("tools", "answer")
    graph = builder.compile(checkpointer=InMemorySaver())

    def say(conversation, question):
        graph.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": conversation}})

    return say


def pydantic_ai(url, workload, search, by_tool):
    tools = [
        Tool.from_schema(run, tool["name"], tool["description"], tool["parameters"])
        for tool, run in functions(workload, search, by_tool)
    ]

    def instructions(ctx: RunContext[str]) -> str:
        return system_prompt(workload, search, by_tool, ctx.deps)

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent = Agent(model, deps_type=str, instructions=instructions, tools=tools)
    histories = defaultdict(list)

    def say(conversation, question):
        result = agent.run_sync(question, deps=question, message_history=histories[conversation])
        histories[conversation] = result.all_messages()

    return say
