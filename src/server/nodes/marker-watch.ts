// The server's side of a shared node's marker: it notices a job that keeps the thread, and names the job at a crash.
import { closeSync, existsSync, openSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Cancel, every, systemClock } from '../../platform/clock.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { type Marker, readMarker } from '../../worker/isolation/marker.js';
import { mainThreadOf } from '../../worker/watchdog/watchdog.js';

const CHECK_MS = 250;
/** How long one job may keep a shared thread. It is well below a node's default time-out. */
export const STALL_MS = 2_000;
/** The node writes the file all the time, so it is best kept off the disk. */
const FOLDER = existsSync('/dev/shm') ? '/dev/shm' : tmpdir();

export class MarkerWatch {
  /** For the node's process to inherit. The file has no name, so nothing is left of it afterwards. */
  readonly fd: number;
  private cancelChecks: Cancel | undefined;
  private last = { serial: 0, stalledMs: 0, cpuMs: NaN };

  constructor() {
    const path = join(FOLDER, `freshet-${randomName(systemRandom)}`);
    this.fd = openSync(path, 'wx+', 0o600);
    rmSync(path);
  }

  /** Calls `onStall` at each check for as long as a job is over the limit. */
  watch(pid: number, onStall: (job: string) => void): void {
    this.cancelChecks = every(systemClock, CHECK_MS, () => {
      const { serial = 0, job } = readMarker(this.fd) ?? {};
      if (serial !== this.last.serial) this.last = { serial, stalledMs: 0, cpuMs: NaN };
      else if (job && this.addStall(pid) >= STALL_MS) onStall(job);
    });
  }

  /** Returns the last marker of a process that has ended. */
  close(): Marker | undefined {
    this.cancelChecks?.();
    const marker = readMarker(this.fd);
    closeSync(this.fd);
    return marker;
  }

  /** Computing and sleeping count. Waiting for a core or the disk, or being suspended, is not the job's doing. */
  private addStall(pid: number): number {
    const { last } = this;
    const { isAsleep = true, cpuMs = NaN } = mainThreadOf(pid) ?? {};
    last.stalledMs += isAsleep ? CHECK_MS : cpuMs - last.cpuMs || 0;
    last.cpuMs = cpuMs;
    return last.stalledMs;
  }
}
