"""The workload's tools, which `bench.bill` describes in a file beside a copy of this one."""

import json
from pathlib import Path

from perdure import Tool

WORKLOAD = json.loads(Path(__file__).with_name("workload.json").read_text())


def recorded_result(arguments):
    return WORKLOAD["results"][arguments["order_id"]]


tools = [Tool.from_schema(function, recorded_result, effect="read") for function in WORKLOAD["tools"]]
