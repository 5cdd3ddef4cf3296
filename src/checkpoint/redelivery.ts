import { type Deferred, deferred } from '../platform/async.js';
import type { Cancel, Clock } from '../platform/clock.js';
import { FreshetError } from '../platform/errors.js';
import type { StoredLetter } from '../api/letter.js';

const TURN_MS = 30_000;

/** Dead letters for a region's tasks to take again. */
export interface Redelivery {
  /** Gives those that are still listed. It is called when no earlier redelivery can be in doubt. */
  choose(): Promise<StoredLetter[]>;
  /** How the checkpoint that covers them notes their ids: see `LetterChange`. */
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
    const late = `its steps have completed no checkpoint for ${TURN_MS / 1_000} s`;
    const cancelDeadline = this.clock.after(TURN_MS, () => this.refuse(request, late));
    const request: Request = { redelivery, done: deferred(), cancelDeadline };
    this.waiting.add(request);
    return request.done.promise;
  }

  /** Runs `checkpoint` with the oldest one, if there is one. */
  async serve(checkpoint: (redelivery?: Redelivery) => Promise<{ replayed: number }>): Promise<void> {
    const [request] = this.waiting;
    if (request) this.remove(request);
    const work = checkpoint(request?.redelivery);
    if (request) work.then(({ replayed }) => request.done.resolve(replayed), request.done.reject);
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
