import subprocess
import sys
from pathlib import Path

from tests.support import DESK


def test_generated_requests_cause_no_server_error(start, model, new_postgres, tmp_path):
    model.respond = lambda request: "Hello."
    with start(DESK, database_url=new_postgres()) as desk:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{desk.stack.url}/openapi.json"]
        command += ["-H", f"Authorization: Bearer {desk.stack.key}", "--checks", "not_a_server_error", "--seed", "1"]
        command += [
            "--phases",
            "fuzzing",
            "--max-examples",
            "12",
            "--request-timeout",
            "60",
            "--suppress-health-check",
            "all",
        ]
        # The first is an endless stream. The others wait on Temporal's own clean-up, or would load the search models.
        command += ["--exclude-operation-id-regex", "follow_events|erase_user|delete_conversation|index_documents"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
