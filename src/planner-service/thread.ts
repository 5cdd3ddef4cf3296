import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { deferred, type Deferred } from '../platform/async.js';
import { asError, messageOf } from '../platform/errors.js';
import { PACKAGE_ROOT } from '../platform/installation.js';
import { resolveSettings, type PlanOptions, type Settings } from '../planner/options.js';
import { PlanningError, type Change, type Plan, type Problem } from '../planner/problem.js';
import type { Reply, Request } from './worker.js';

/** Always the compiled file: a worker cannot load TypeScript, even when a test runs this file as such. */
const WORKER_FILE = join(PACKAGE_ROOT, 'dist/src/planner-service/worker.js');

/**
 * A `Planner` on a thread of its own, so that a long search does not hold up the caller's event loop.
 * Calls are answered in order. The thread starts at the first call, and does not keep an idle process alive.
 * If the thread dies, the calls in flight fail, and the next call starts a new thread with no problem loaded.
 */
export class PlannerThread {
  private readonly settings: Settings;
  private readonly waiting: Deferred<Plan>[] = [];
  private worker: Worker | undefined;
  private isClosed = false;

  constructor(options: PlanOptions = {}) {
    this.settings = resolveSettings(options);
  }

  update(problem: Problem): Promise<Plan> {
    return this.ask({ problem });
  }

  apply(change: Change): Promise<Plan> {
    return this.ask({ change });
  }

  /** Ends the thread at once. Calls in flight fail. */
  async close(): Promise<void> {
    const { worker } = this;
    this.isClosed = true;
    this.abandon(new Error('the planner was closed'));
    await worker?.terminate();
  }

  private async ask(request: Request): Promise<Plan> {
    if (this.isClosed) throw new Error('the planner was closed');
    const worker = (this.worker ??= this.start());
    try {
      worker.postMessage(request);
    } catch (error) {
      throw new PlanningError(`the input is not plain data, or is nested too deeply: ${messageOf(error)}`);
    }
    const reply = deferred<Plan>();
    this.waiting.push(reply);
    worker.ref();
    return reply.promise;
  }

  private start(): Worker {
    // The caller's own Node flags, such as --input-type or --inspect, would not suit the worker.
    const worker = new Worker(WORKER_FILE, { workerData: this.settings, execArgv: [] });
    const fail = (error: unknown): void => {
      if (this.worker !== worker) return;
      this.abandon(asError(error));
      void worker.terminate();
    };
    worker.on('message', (reply: Reply) => {
      if (this.worker !== worker) return;
      const caller = this.waiting.shift()!;
      if (this.waiting.length === 0) worker.unref();
      if ('plan' in reply) caller.resolve(reply.plan);
      else caller.reject(new PlanningError(reply.error, reply.reason));
    });
    worker.on('error', fail).on('exit', (code) => fail(`the planner's thread ended with code ${code}`));
    worker.unref();
    return worker;
  }

  private abandon(error: Error): void {
    this.worker = undefined;
    for (const caller of this.waiting.splice(0)) caller.reject(error);
  }
}
