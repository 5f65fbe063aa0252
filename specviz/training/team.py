"""The processes that train together: one, or as many as `accelerate launch` started."""

import os

from accelerate import PartialState
from accelerate.utils import gather_object

from specviz.loading import devices


class Team:
    def __init__(self, device: str | None) -> None:
        self.device, self.rank, self.size = devices.choose_device(device), 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            state = PartialState(cpu=self.device.type == "cpu")
            self.rank, self.size = state.process_index, state.num_processes
            self.device = self.device if self.device.type == "cpu" else state.device
        self.leads = self.rank == 0

    def gather(self, value: float) -> list[float]:
        """Every process's value. It waits for all of them, so all must call it."""
        return gather_object([value]) if self.size > 1 else [value]
