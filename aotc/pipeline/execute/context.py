"""What the stages of one pass over a plan have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aotc.cache.store import Store
from aotc.pipeline.execute.log import StepLog
from aotc.pipeline.execute.lookup import Step
from aotc.pipeline.execute.scheduler import Scheduler
from aotc.pipeline.plan.units import PlannedUnit


class Context(NamedTuple):
    steps: Mapping[PlannedUnit, Sequence[Step]]  # one for each architecture of the unit
    scheduler: Scheduler
    store: Store
    log: StepLog
