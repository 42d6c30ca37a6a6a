"""What both a client and a batch ask of Temporal."""

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from asyncengine.fleet import messages
from asyncengine.fleet.database import Database
from asyncengine.fleet.messages import Order, Outcome


async def enqueue(client: Client, task_queue: str, order: Order) -> None:
    await client.start_workflow(
        messages.QUEUE,
        args=[[]],
        id=f"queue/{task_queue}/{order.workspace}",
        task_queue=task_queue,
        start_signal="add",
        start_signal_args=[order],
    )


async def withdraw(client: Client, database: Database, runs: list[str]) -> list[str]:
    """Cancels runs. Those that had not begun end at once. Gives the rest, which are stopping.

    Workers read that in the database. Temporal passes it on only through a workflow task, which waits for
    its time-out if a dead worker took it, and the apply would go on meanwhile.
    """
    await database.record(runs, Outcome("cancelled"), only_queued=True)
    stopping = await database.ask_to_stop(runs)
    for run in stopping:
        await cancel_workflow(client, run)
    return stopping


async def cancel_workflow(client: Client, id: str) -> None:
    try:
        await client.get_workflow_handle(id).cancel()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:  # It has ended.
            raise
