"""Perdure against a model's server that is already running, over each API, with the server's own token counts.

python -m bench.real_server URL DATA [--model NAME] [--api chat] [--overflow TURNS] [--order-question TEXT]

URL is as in http://127.0.0.1:8080/v1, and DATA holds the set `tau-retail`. With --overflow, a conversation goes on for
that many long turns, which should pass the window of a server that was started with a small one.
"""

import argparse
import json
import tempfile
from pathlib import Path

from bench.bill_workloads import policy
from perdure.testing import serve
from tests.support import as_role, transcript, write_app

APIS = ("chat", "responses", "anthropic")
OTHER_ROLES = ("extractor", "clerk", "listener")
DOCUMENTS = {
    "returns": "Shoes can be returned within 45 days of delivery, if they have not been worn outdoors.",
    "refunds": "A refund reaches a credit card in five to seven working days, and a gift card at once.",
    "shipping": "Shipping is free on orders over $60. Below that, it costs $5.",
    "abroad": "We ship to Canada and Mexico, where delivery takes up to two weeks.",
    "hours": "The shop opens at nine in the morning, and closes at six. It is closed on Sundays.",
    "warranty": "Electronics have a warranty of two years, which does not cover water damage.",
}
QUESTIONS = (
    "How long do I have to return shoes?",
    "When is shipping free?",
    "When does the shop open?",
    "How long is the warranty on electronics?",
    "How soon does a refund reach my card?",
)
TOOLS = '''
from perdure import tool

@tool(effect="read")
async def get_order(order_id: str) -> str:
    """Look up an order.

    Args:
        order_id: The order's number.
    """
    return f"Order {order_id} has shipped."
'''
CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}


def app_for(api, options):
    model = {"api": api, "model": options.model, "base_url": options.url, "api_key": "unused", "timeout": "5m"}
    model |= {"temperature": 0, "max_tokens": 48}
    nodes = {
        "search": {"retrieve": "{{ input.content }}", "as": "advisor", "min_confidence": 0},
        "answer": {"role": "advisor", "with": {"passages": "{{ search.results }}"}},
        **{role: {"role": role} for role in OTHER_ROLES},
    }
    edges = [
        {"from": "input", "to": "search", "when": 'input.metadata.role == "advisor"'},
        {"from": "search", "to": "answer"},
        *({"from": "input", "to": role, "when": f'input.metadata.role == "{role}"'} for role in OTHER_ROLES),
    ]
    roles = {
        # Each API begins with other words, so that none gains from what the last one left in the cache.
        "advisor": {"instructions": f"{api} desk.\n\n{policy(options.data)}", "knowledge_scope": "^/"},
        "extractor": {"instructions": "Name the city in the message.", "output": CITY},
        "clerk": {"instructions": "Use get_order to look up an order.", "tools": ["get_order"]},
        "listener": {"instructions": "Answer in one sentence."},
    }
    return {
        "name": "real",
        "language": "en",
        "chat": "support",
        "models": {"default": model},
        "roles": roles,
        "flows": {"support": {"nodes": nodes, "edges": edges}},
    }


def show(api, what, turn):
    usage = turn["usage"]
    counts = f"{usage['input_tokens']} | {usage['cached_tokens']} | {'estimated' if usage['estimated'] else 'server'}"
    outcome = turn["error"] or (turn["reply"] or {}).get("content") or turn["output"]
    print(f"| {api} | {what} | {turn['status']} | {counts} | {json.dumps(outcome)[:200]} |", flush=True)


def play(app, api, options):
    app.post("/v1/rag/index?wait=true", documents=[{"path": f"/{k}.md", "text": v} for k, v in DOCUMENTS.items()])
    for number, question in enumerate(QUESTIONS, 1):
        show(api, f"turn {number}", app.say("retrieving", question, **as_role("advisor")))
    show(api, "output", app.say("output", "I live in Paris.", **as_role("extractor")))
    turn = app.say("tool", options.order_question, **as_role("clerk"))
    results = [message for message in transcript(app, "tool") if message["role"] == "tool"]
    show(api, f"tool, called {len(results)} times", turn)
    for number in range(1, options.overflow + 1):
        text = f"Copy {number} of our policy follows. What is it about?\n\n{policy(options.data)[:3000]}"
        show(api, f"long turn {number}", app.say("long", text, **as_role("listener")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--api", choices=APIS)
    parser.add_argument("--overflow", type=int, default=0)
    parser.add_argument(
        "--order-question", default="Where is order A1001?", help="a tiny model needs its call dictated"
    )
    options = parser.parse_args()
    print("| API | What | Status | Input tokens | Cached | Counted by | Answer or error |")
    print("|---|---|---|---|---|---|---|")
    for api in [options.api] if options.api else APIS:
        with tempfile.TemporaryDirectory() as folder:
            write_app(Path(folder), json.dumps(app_for(api, options), indent=1), TOOLS)
            with serve(folder) as app:
                play(app, api, options)


if __name__ == "__main__":
    main()
