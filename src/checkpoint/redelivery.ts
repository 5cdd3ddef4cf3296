import { type Deferred, deferred } from '../platform/async.js';
import type { Cancel, Clock } from '../platform/clock.js';
import { FreshetError } from '../platform/errors.js';
import type { StoredLetter } from '../api/letter.js';

const MAX_WAIT_MS = 30_000;

/** Dead letters for a region's tasks to process again. */
export interface Redelivery {
  /** Returns the letters that are still listed. Called only once the outcome of every earlier redelivery is known. */
  choose(): Promise<StoredLetter[]>;
  /** How the checkpoint that covers them records their ids: see `LetterChange`. */
  recordAs: 'removed' | 'replayed';
}

interface Request {
  redelivery: Redelivery;
  done: Deferred<number>;
  cancelDeadline: Cancel;
}

/** Redeliveries that wait for a driver's next checkpoint. */
export class Redeliveries {
  private readonly waiting = new Set<Request>();

  constructor(private readonly clock: Clock) {}

  get isEmpty(): boolean {
    return this.waiting.size === 0;
  }

  /** Resolves with the number of letters that a complete checkpoint has covered. */
  add(redelivery: Redelivery): Promise<number> {
    const late = `its steps have completed no checkpoint for ${MAX_WAIT_MS / 1_000} s`;
    const cancelDeadline = this.clock.after(MAX_WAIT_MS, () => this.refuse(request, late));
    const request: Request = { redelivery, done: deferred(), cancelDeadline };
    this.waiting.add(request);
    return request.done.promise;
  }

  /** Runs `checkpoint` with the oldest waiting redelivery, if any. */
  async serve(checkpoint: (redelivery?: Redelivery) => Promise<{ redelivered: number }>): Promise<void> {
    const [request] = this.waiting;
    if (request) this.remove(request);
    const work = checkpoint(request?.redelivery);
    if (request) work.then(({ redelivered }) => request.done.resolve(redelivered), request.done.reject);
    await work;
  }

  refuseAll(reason: string): void {
    for (const request of this.waiting) this.refuse(request, reason);
  }

  private refuse(request: Request, reason: string): void {
    this.remove(request);
    request.done.reject(new FreshetError(reason));
  }

  private remove(request: Request): void {
    request.cancelDeadline();
    this.waiting.delete(request);
  }
}
