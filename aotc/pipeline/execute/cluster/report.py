"""What a cluster did for a build. A build with no cluster imports only this."""

from __future__ import annotations

from dataclasses import dataclass, field

from aotc.pipeline.events import Message


@dataclass
class ClusterReport:
    compiled: int = 0
    warnings: list[Message] = field(default_factory=list)
