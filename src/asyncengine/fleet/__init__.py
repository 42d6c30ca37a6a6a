"""Spreads runs over workers on Temporal, with states and plans in PostgreSQL. Needs the extra `fleet`."""

from asyncengine.fleet.client import Batch, Fleet
from asyncengine.fleet.status import FleetError, RunStatus

__all__ = ["Batch", "Fleet", "FleetError", "RunStatus"]
