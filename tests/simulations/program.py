"""A program for `exec:`. The keyword argument `fault` spoils its third event."""

import json
import os
import signal
import sys
import time

options = json.loads(os.environ["KERAS_A3C_ENV_KWARGS"])
fault, steps = options.get("fault"), 0
if options.get("only_in_workers") and "KERAS_A3C_ISOLATED" in os.environ:
    fault = None
DISCRETE = {"type": "Discrete", "n": 10}
spaces = {"observation_space": DISCRETE, "action_space": DISCRETE} | options.get("spaces", {})
print(options.get("declaration") or json.dumps({"protocol": 1, **spaces}), flush=True)
for number, message in enumerate(map(json.loads, sys.stdin)):
    if "reset" in message and number and options.get("plays_once"):
        sys.exit(0)
    steps = 0 if "reset" in message else steps + 1
    event = {
        "observation": options.get("observation", message.get("reset", 0) % 10),
        "reward": steps,
        "time": 2 * steps,
        "info": {"got": message, "arguments": sys.argv[1:], "pid": os.getpid()},
        "terminated": steps == options.get("length", 3),
    }
    line = json.dumps(event)
    if steps and "waits_for" in options:  # until so many programs have got an action
        os.mkdir(f"acting-{os.getpid()}")
        while sum(name.startswith("acting-") for name in os.listdir()) < options["waits_for"]:
            time.sleep(0.01)
    if fault and steps == 2:
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "exit":
            sys.exit(0)
        elif fault == "hang":
            time.sleep(1000)
        line = " " * 2**25 if fault == "oversized" else fault
    print(line, flush=True)
if options.get("lingers"):
    time.sleep(1000)
