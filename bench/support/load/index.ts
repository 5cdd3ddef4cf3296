// A load in a process of its own. It publishes a job's input at QoS 1, and times and checks the results.
import { type ChildProcess, fork } from 'node:child_process';
import { on } from 'node:events';
import { onCleanup } from '../../../test/support/cleanup.js';
import { type Usage, watchUsage } from '../usage.js';
import type { Outcome } from './audit.js';
import type { JobOrder } from './jobs.js';

/** On a schedule, or as fast as results come back. */
export type Phase = { ms: number } & ({ rate: number } | { inFlight: number });

export type Measured = Outcome & Usage & { cpuUsEach: number };

/** Without a cap on its queue, a subscriber that falls behind shows as latency and not as loss. */
export const BROKER_CONFIG = ['max_queued_messages 0', 'set_tcp_nodelay true'];

export class Load {
  private readonly child: ChildProcess;
  private readonly answers: AsyncIterator<unknown[], undefined>;

  private constructor(order: JobOrder) {
    // A large young generation keeps the load's own pauses out of the latencies.
    const execArgv = ['--min-semi-space-size=64', '--max-semi-space-size=64'];
    this.child = fork(new URL('./child.js', import.meta.url), { execArgv, serialization: 'advanced' });
    this.answers = on(this.child, 'message', { close: ['exit'] });
    onCleanup(() => this.child.kill('SIGKILL'));
    this.child.send(order);
  }

  static async start(order: JobOrder): Promise<Load> {
    const load = new Load(order);
    await load.answer();
    return load;
  }

  /** `pids` are the processes under test. */
  async run(phase: Phase, pids: readonly number[]): Promise<Measured> {
    const used = watchUsage(pids);
    this.child.send(phase);
    await this.answer();
    const usage = used();
    const outcome = (await this.answer()) as Outcome;
    return { ...outcome, ...usage, cpuUsEach: (1_000 * usage.cpuMs) / outcome.inputs };
  }

  private async answer(): Promise<unknown> {
    const { done, value } = await this.answers.next();
    if (done) throw new Error('the load process has ended');
    return value[0];
  }
}
