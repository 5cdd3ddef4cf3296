// A device of one or two cores: processes that `taskset` holds to those cores.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { readCores } from '../../src/worker/resources/machine.js';
import { systemHost } from '../../src/worker/resources/host.js';
import { FreshetError } from '../../src/platform/errors.js';
import type { Profiles } from '../../src/selection/profile.js';
import type { TrialPlan, TrialResult } from './trial.js';

/** The numbers of the cores that this process may use. */
export const usableCores = (): number[] => [...readCores(systemHost).times.keys()];

/** In a session of its own, since the scheduler shares a core between sessions first. */
function startOn(cores: number[], script: string, argument: number): ChildProcess {
  const file = fileURLToPath(new URL(script, import.meta.url));
  return spawn('taskset', ['-c', cores.join(), process.execPath, file, String(argument)], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    serialization: 'advanced',
    detached: true,
  });
}

async function answerOf<T>(child: ChildProcess): Promise<T> {
  const answered = new AbortController();
  const { signal } = answered;
  const ended = once(child, 'exit', { signal }).then(() => {
    throw new FreshetError('a process of the benchmark ended early');
  });
  const [answer] = (await Promise.race([once(child, 'message', { signal }), ended]).finally(() =>
    answered.abort(),
  )) as [T];
  return answer;
}

async function end(child: ChildProcess): Promise<void> {
  if (child.kill()) await once(child, 'exit');
}

export class Device {
  private constructor(
    readonly cores: number[],
    readonly profiles: Profiles,
    private readonly child: ChildProcess,
  ) {}

  /** `trialMs` is how long each implementation is profiled for. */
  static async start(cores: number[], trialMs: number): Promise<Device> {
    const child = startOn(cores, 'device-process.js', trialMs);
    return new Device(cores, await answerOf(child), child);
  }

  run(plan: TrialPlan): Promise<TrialResult> {
    this.child.send(plan);
    return answerOf(this.child);
  }

  /** Does `work` while another program takes `share` of each core. */
  async beside<T>(share: number, work: () => Promise<T>): Promise<T> {
    const rivals = share > 0 ? this.cores.map((core) => startOn([core], 'competitor.js', share)) : [];
    try {
      await Promise.all(rivals.map(answerOf));
      return await work();
    } finally {
      await Promise.all(rivals.map(end));
    }
  }

  close(): Promise<void> {
    return end(this.child);
  }
}
