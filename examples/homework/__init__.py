"""The checks and the training texts of write-a-drafter.ipynb. Students get this folder, so it holds no solution."""

from .accepting import check_accept
from .sampling import check_rejection
from .scoring import Scoreboard
from .texts import training_texts

__all__ = ["Scoreboard", "check_accept", "check_rejection", "training_texts"]
