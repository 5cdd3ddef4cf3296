// `mergeMap` and related operators. An inner observable is never saved: a barrier waits for it to end, and a recovery
// runs it again.
import { EMPTY, from, Observable, type ObservableInput, Subscription, throwError } from 'rxjs';
import { Queue } from '../../platform/queue.js';
import type { DurableOperator, Stage, Turn } from './stage.js';
import { declaresIndex, type Indexed } from './stateful.js';
import { Unsupported } from './wrappers.js';

/** The task takes no input while this many inner observables are unfinished, or this many wait to start. */
const MAX_UNFINISHED = 256;
const MAX_WAITING = 32;

const TIMEOUT_MS = 30_000;
const MAX_RESULTS = 1_000_000;

type Inner = ObservableInput<unknown>;

interface Job {
  key: string;
  turn: Turn;
  project: () => Inner;
  /** Results and errors that wait for the key's earlier jobs. */
  pending: (() => void)[];
  isDone: boolean;
}

interface Limits {
  /** The most inner observables that run at once, in the whole task. */
  concurrency: number;
  /** Each key runs one inner observable at a time. */
  isSerial: boolean;
}

function attempt(project: () => Inner): Inner {
  try {
    return project();
  } catch (error) {
    return throwError(() => error);
  }
}

class Flattener {
  /** Each key's unfinished jobs, oldest first. */
  private readonly jobs = new Map<string, Job[]>();
  /** The jobs that wait only for the concurrency limit. */
  private readonly ready = new Queue<Job>();
  private readonly subscriptions = new Subscription();
  /**
   * If stateful operators follow, a key's results keep their input's order, so that a recovery repeats them exactly.
   */
  private readonly isOrdered: boolean;
  private recordCall: ((ms: number) => void) | undefined;
  private unfinished = 0;
  private running = 0;
  private isStarting = false;
  private isHolding = false;
  private isWorking = false;

  constructor(
    private readonly stage: Stage,
    private readonly limits: Limits,
  ) {
    this.isOrdered = stage.feedsState;
    stage.host.context.signal.addEventListener('abort', () => this.subscriptions.unsubscribe());
  }

  add(project: () => Inner): void {
    const { host } = this.stage;
    const turn = host.fork();
    if (this.unfinished > 0 || this.isOrdered) return this.enqueue(turn, project);
    turn(() => {
      const inner = attempt(project);
      // With nothing to wait for, an array needs no job and no subscription.
      if (!Array.isArray(inner) || inner.length > MAX_RESULTS) return this.enqueue(turn, () => inner);
      for (const value of inner) host.fork()(() => this.stage.emit(value));
    });
  }

  private enqueue(turn: Turn, project: () => Inner): void {
    const { key } = this.stage.host.context;
    const job: Job = { key, turn, project, pending: [], isDone: false };
    const ofKey = this.jobs.get(key) ?? [];
    this.jobs.set(key, ofKey);
    ofKey.push(job);
    this.unfinished++;
    this.stage.host.task.unfinished++;
    this.stage.beginWork();
    if (!this.limits.isSerial || ofKey.length === 1) this.ready.push(job);
    this.startReady();
  }

  private startReady(): void {
    if (this.isStarting) return;
    this.isStarting = true;
    while (this.ready.length > 0 && this.running < this.limits.concurrency) this.start(this.ready.shift()!);
    this.isStarting = false;
    const { host } = this.stage;
    const isFull = this.unfinished >= MAX_UNFINISHED || this.unfinished - this.running >= MAX_WAITING;
    if (isFull !== this.isHolding) host.task.onPressure((this.isHolding = isFull));
    // Checked after starting the jobs, because an inner observable that has already ended is not work in flight.
    if (this.isWorking === this.unfinished > 0) return;
    this.isWorking = !this.isWorking;
    if (this.isWorking) host.task.beginWork();
    // The end of work lets timers fire, which must not happen in the middle of a turn.
    else if (host.isInTurn()) host.task.clock.defer(() => host.task.endWork());
    else host.task.endWork();
  }

  private start(job: Job): void {
    const { stage } = this;
    const endless = (limit: string): Error =>
      new Error(`an inner observable of ${stage.name} did not end within ${limit}: it must be finite`);
    let results = 0;
    let fail: (error: Error) => void;
    const inner = new Observable((link) => {
      fail = (error) => link.error(error);
      this.subscriptions.add(link);
      from(job.project()).subscribe(link);
      if (link.closed) return;
      const { task } = stage.host;
      const recordCall = (this.recordCall ??= task.addStage(this.limits.concurrency));
      const startedAt = task.clock.monotonic();
      link.add(() => recordCall(task.clock.monotonic() - startedAt));
      return task.clock.after(TIMEOUT_MS, () => fail(endless(`${TIMEOUT_MS / 1000} s`)));
    });
    this.running++;
    job.turn(() =>
      inner.subscribe({
        next: (value) => {
          if (++results > MAX_RESULTS) fail(endless(`${MAX_RESULTS} values`));
          else this.report(job, () => stage.emit(value));
        },
        error: (error) => {
          this.report(job, () => stage.output.error(error));
          this.finish(job);
        },
        complete: () => this.finish(job),
      }),
    );
  }

  private report(job: Job, action: () => void): void {
    if (this.isOrdered && this.jobs.get(job.key)![0] !== job) job.pending.push(action);
    else this.deliver(job, action);
  }

  private deliver(job: Job, action: () => void): void {
    job.turn(() => {
      if (this.isOrdered) this.stage.catchUp();
      this.stage.host.fork()(action);
    });
  }

  private finish(job: Job): void {
    const ofKey = this.jobs.get(job.key)!;
    job.isDone = true;
    this.running--;
    for (let at = this.isOrdered ? 0 : ofKey.indexOf(job); ofKey[at]?.isDone; this.unfinished--) {
      const [done] = ofKey.splice(at, 1);
      const next = ofKey[at];
      this.stage.host.task.unfinished--;
      if (ofKey.length === 0) this.jobs.delete(job.key);
      done!.turn(() => this.stage.endWork());
      if (next) for (const action of next.pending.splice(0)) this.deliver(next, action);
      if (next && this.limits.isSerial) this.ready.push(next);
    }
    this.startReady();
  }
}

const flattenerOf = (stage: Stage, limits: Limits): Flattener =>
  stage.once('flattener', () => new Flattener(stage, limits));

function flatten(project: Indexed<Inner>, selector: unknown, limits: Limits): DurableOperator {
  if (typeof selector === 'function')
    throw new Unsupported('cannot be durable with a result selector', 'map on the inner observable');
  if (!(limits.concurrency >= 1)) throw new Unsupported('has a bad concurrency', 'at least 1');
  const isIndexed = declaresIndex(project);
  return {
    keeps: isIndexed ? 'state' : 'nothing',
    create: (stage) => ({
      next(value) {
        const index = isIndexed ? stage.count() : 0;
        flattenerOf(stage, limits).add(() => project(value, index));
      },
    }),
  };
}

export function mergeMap(project: Indexed<Inner>, second?: unknown, third = Infinity): DurableOperator {
  const concurrency = Math.min(typeof second === 'number' ? second : third, MAX_UNFINISHED);
  return flatten(project, second, { concurrency, isSerial: false });
}

export function concatMap(project: Indexed<Inner>, selector?: unknown): DurableOperator {
  return flatten(project, selector, { concurrency: MAX_UNFINISHED, isSerial: true });
}

export const mergeAll = (concurrency?: number): DurableOperator =>
  mergeMap((inner) => inner as Inner, concurrency);
export const concatAll = (): DurableOperator => concatMap((inner) => inner as Inner);
export const mergeMapTo = (inner: Inner, second?: unknown, third?: number): DurableOperator =>
  mergeMap(() => inner, second, third);
export const concatMapTo = (inner: Inner, selector?: unknown): DurableOperator =>
  concatMap(() => inner, selector);

/** The fallback replaces the tuple that failed, and the input continues. */
export function catchError(fallback: (error: unknown, caught: Observable<never>) => Inner): DurableOperator {
  const limits = { concurrency: MAX_UNFINISHED, isSerial: false };
  return {
    keeps: 'nothing',
    create: (stage) => ({
      next: (value) => stage.emit(value),
      error(error) {
        const recover = (): void => flattenerOf(stage, limits).add(() => fallback(error, EMPTY));
        if (stage.host.isInTurn()) recover();
        else stage.host.lateTurn(undefined)(recover);
      },
    }),
  };
}
