// The load. It runs on a thread of its own, so that a busy broker or node in this process cannot delay it.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Bundle } from '../../api/bundle.js';
import type { BrokerSettings } from '../../api/context.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { Sample } from './samples.js';
import type { Schedule } from './schedule.js';

export interface GeneratorSetup {
  /** The user's own topology, for its simulator and its sources' choice of messages. */
  bundle: Bundle;
  /** Without samples, the simulator makes the messages. */
  samples: Sample[] | undefined;
  broker: BrokerSettings;
  /** For each source that takes messages: the prefix of each of its copies' topics. */
  prefixes: Map<string, string[]>;
}

/** Where each running total is in the memory that the threads share. */
export const TOTALS = { sent: 0, published: 1, heldMs: 2 };

export interface GeneratorTotals {
  sent: number;
  /** A message that two sources take is published twice. */
  published: number;
  /** How long the generator has waited for the broker's acknowledgements. */
  heldMs: number;
}

export class Generator {
  private readonly shared = new Float64Array(new SharedArrayBuffer(8 * Object.keys(TOTALS).length));
  private readonly thread: Worker;
  readonly ready: Promise<unknown>;

  constructor(setup: GeneratorSetup, onFailure: (error: Error) => void) {
    const workerData = { setup, shared: this.shared };
    this.thread = new Worker(new URL('./generator-thread.js', import.meta.url), { workerData, stdout: true });
    this.thread.stdout.resume();
    this.thread.on('error', (error) => onFailure(new FreshetError(messageOf(error))));
    (this.ready = once(this.thread, 'message')).catch(() => {});
  }

  get totals(): GeneratorTotals {
    const { shared } = this;
    return {
      sent: shared[TOTALS.sent]!,
      published: shared[TOTALS.published]!,
      heldMs: shared[TOTALS.heldMs]!,
    };
  }

  start(schedule: Schedule): void {
    this.thread.postMessage(schedule);
  }

  /** Gives up what is left of the schedule. The totals are final once this resolves. */
  async stop(signal: AbortSignal): Promise<void> {
    this.thread.postMessage('stop');
    await once(this.thread, 'message', { signal });
  }

  async close(): Promise<void> {
    await this.thread.terminate();
  }
}
