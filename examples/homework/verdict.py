"""What a check gives back. A notebook shows it as a sentence, so an unfinished part does not stop the later ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Passed' if self.passed else 'Not yet'}. {self.message}"
