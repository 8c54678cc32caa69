"""Workers for the stand-in, which lives in the test's own process."""

from collections import deque

from conformance.running.workers import Crash


class InlineWorkers:
    """Runs items here. `dies` gets the engines that one ran, and gives any reason to crash."""

    count = 1

    def __init__(self, log, dies=lambda ran: ""):
        self.log, self.dies, self.waiting = log, dies, deque()

    def add(self, batch):
        self.waiting.extend(batch)

    def run(self, function, batches, report, *_):
        self.waiting.extend(item for batch in batches for item in batch)
        while self.waiting:
            self.log.clear()
            outcome = function(item := self.waiting.popleft())
            reason = self.dies({entry[0] for entry in self.log if entry[0].startswith("engine")})
            report(item, Crash(reason) if reason else outcome)
