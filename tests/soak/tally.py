"""What happened in a run, and which promises it broke."""

from collections import Counter

_MOST_VIOLATIONS = 30


class Tally:
    def __init__(self):
        self.counts = Counter()
        self.violations = []

    def count(self, name, by=1):
        self.counts[name] += by

    def require(self, holds, violation):
        if not holds and len(self.violations) < _MOST_VIOLATIONS:
            self.violations.append(violation)
