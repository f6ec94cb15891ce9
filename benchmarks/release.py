"""CPU per record against the last release: `python -m benchmarks.release [ROLE]...`.

Both work off their own copy of one backlog at the same time and on the same core, since a
shared machine's cores differ in speed from minute to minute. It needs Linux.
"""

import sys

import psutil

from benchmarks.rig import Rig, broker_address, cpu_seconds, records
from tests.support.basics import MONITOR, wait_for
from tests.support.workers import Worker
from tests.upgrade.release import LAST, install

WARM_UP, RECORDS = 2000, 20_000


def main(roles):
    with broker_address() as address, Rig(address, 0) as old, Rig(address, 0) as new:
        programs = {old: install(LAST), new: MONITOR}
        workers = {
            rig: rig.enter_context(Worker(rig.config, *roles, program=program))
            for rig, program in programs.items()
        }
        core = psutil.Process().cpu_affinity()[-1:]
        for worker in workers.values():
            psutil.Process(worker.process.pid).cpu_affinity(core)
        used = []
        for start, count in ((0, WARM_UP), (WARM_UP, RECORDS)):
            for rig in workers:
                rig.cluster.send(records(count, start))
            wait_for(lambda total=start + count: min(old.count(), new.count()) >= total, 600)
            used.append([cpu_seconds(worker) for worker in workers.values()])
    theirs, ours = (after - before for before, after in zip(*used, strict=True))
    print(f"{', '.join(roles)}: {ours / RECORDS * 1000:.2f} ms of CPU a record,", end=" ")
    print(f"{ours / theirs:.2f} of the release's {theirs / RECORDS * 1000:.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1:] or ["score", "watch"])
