"""What is wrong with a file, and where."""

from dataclasses import dataclass

Location = tuple[str | int, ...]

MOST_PROBLEMS = 30
_LONGEST_MESSAGE = 600


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str

    def __post_init__(self) -> None:
        # A message quotes what was typed, and all of a file's messages must fit in one comment.
        if len(self.message) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            object.__setattr__(self, "message", f"{self.message[:half]}…{self.message[-half:]}")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class InvalidFile(Exception):
    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))
