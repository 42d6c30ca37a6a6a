"""Runs a provisioner the way the engine does, from plain Python arguments."""

import os
import subprocess

import anyio

from asyncengine.builtin.provisioners.registry import CONNECTION_SCHEMA, PROVISIONERS
from asyncengine.graph.stop import StopContext
from asyncengine.providers.protocol import Host
from asyncengine.values.convert import convert
from asyncengine.values.python import from_python


def block_value(schema, arguments):
    return convert(from_python(dict.fromkeys(schema.attributes) | arguments), schema.type)


class Run:
    def __init__(self, directory):
        self.env = {"PATH": os.environ["PATH"]}
        self.host = Host(directory, self.env, StopContext())
        self.lines = []
        self.on_line = lambda line: None

    async def provision(self, name, connection=None, **arguments):
        provisioner = PROVISIONERS[name]
        config = block_value(provisioner.schema, arguments)
        connection = connection and block_value(CONNECTION_SCHEMA, connection)
        with anyio.fail_after(60):
            await provisioner.provision(self.host, config, connection, self.output)

    async def output(self, line):
        self.lines.append(line)
        self.on_line(line)


def is_running(pid):
    """A zombie is not: in a container there may be nobody to reap it."""
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        if os.path.isdir("/proc/self"):
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


async def eventually(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)
