"""A real Temporal development server on loopback, for as long as a `with` block lasts."""

import base64
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.peers import require
from tests.support.servers import free_port, wait_until


@contextmanager
def temporal_server():
    """Gives its address."""
    program, port = require(shutil.which("temporal"), "temporal"), free_port()
    with tempfile.TemporaryDirectory(prefix="temporal-") as folder:
        log = Path(folder, "log")
        command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        env = {"HOME": folder, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with (
            log.open("w") as output,
            subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as server,
        ):
            try:
                wait_until(
                    lambda: f":{port}" in log.read_text() and "Metrics" in log.read_text(), server, log
                )
                yield f"127.0.0.1:{port}"
            finally:
                server.kill()


async def histories(client):
    """Each workflow's history and description, as the wire has them: payloads are plain JSON in there."""
    found = {}
    async for each in client.list_workflows():
        handle = client.get_workflow_handle(each.id, run_id=each.run_id)
        parts = [*(await handle.fetch_history()).events, (await handle.describe()).raw_description]
        found[each.id, each.run_id] = b"\n".join(part.SerializeToString() for part in parts)
    return found


def mentions(data, secret):
    """As it is, or in base64 at any alignment."""
    plain = secret.encode()
    encoded = [base64.b64encode(b"\0" * shift + plain)[4:-4] for shift in range(3)]
    return any(each in data for each in [plain, *encoded])
