"""`python -m tests.soak`: writers and clients under faults, and then a reckoning."""

import argparse
import asyncio
import random
import sys

from tests.soak.run import Plan, soak


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    usual = Plan(seed=random.randrange(10**6))
    parser.add_argument("--seed", type=int, default=usual.seed, help="chooses writes, clients and faults")
    parser.add_argument("--seconds", type=_positive, default=usual.seconds, help="how long faults go on")
    parser.add_argument("--clients", type=_positive, default=usual.clients)
    plan = Plan(**vars(parser.parse_args()))
    print(f"Seed {plan.seed}: {plan.clients} clients, for {plan.seconds} seconds.", flush=True)

    tally = asyncio.run(soak(plan))

    for name, count in sorted(tally.counts.items()):
        print(f"{count:>10,}  {name}")
    for violation in tally.violations:
        print(f"BROKEN: {violation}")
    print("Failed." if tally.violations else "Every promise held.")
    return bool(tally.violations)


def _positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("write a whole number above 0")
    return int(text)


sys.exit(main())
