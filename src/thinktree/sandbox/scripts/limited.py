"""Takes on the user and the limits that its first argument gives, then runs the script that is its second."""

import json
import os
import resource
import sys


def _limit() -> None:
    settings = json.loads(sys.argv.pop(1))
    if settings["user"]:
        os.setgroups([])
        os.setgid(settings["user"])
        os.setuid(settings["user"])
    if sys.platform == "darwin":  # macOS refuses this one
        del settings["limits"]["RLIMIT_AS"]
    for name, limit in settings["limits"].items():
        kind = getattr(resource, name)
        hard = resource.getrlimit(kind)[1]
        if hard != resource.RLIM_INFINITY:
            limit = min(limit, hard)
        resource.setrlimit(kind, (limit, limit))
    sys.path += settings["packages"]


if __name__ == "__main__":
    _limit()
    exec(sys.argv.pop())
