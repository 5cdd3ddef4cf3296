import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { Queue } from '../platform/queue.js';
import type { AsyncCall, AsyncOptions } from '../api/context.js';
import { Pipe } from '../api/rxjs/pipe.js';
import type { Stage } from '../api/rxjs/stage.js';
import { DEFAULT_TIMEOUT_MS, persistently, withTimeout } from './attempts.js';
import type { Task } from './task.js';
import { sizeOf, type Tuple } from './tuple.js';

/** What the stage needs of its operator's task. */
export interface Turns {
  readonly task: Task;
  current(): Tuple;
  /** Runs `action` as part of handling `tuple`. */
  resume(tuple: Tuple, action: () => void): void;
}

interface Job<I, O> {
  tuple: Tuple;
  value: I;
  /** Its place in the pipe, if durable operators follow it. */
  stage: Stage | undefined;
  outcome?: { result: O } | { error: unknown };
}

/**
 * `context.async`. Its jobs belong to the stage and not to a subscription, so that they survive when an
 * exception further down the pipe makes the task subscribe again.
 */
export class AsyncStage<I, O> {
  private readonly started = new Queue<Job<I, O>>();
  /** Only one input's several values can be here, since a full stage holds its task. */
  private readonly waiting = new Queue<Job<I, O>>();
  private readonly concurrency: number;
  private subscriber: Subscriber<O> | undefined;
  private holding = false;
  private isEnding = false;

  constructor(
    private readonly turns: Turns,
    private readonly work: (value: I, call: AsyncCall) => Promise<O>,
    private readonly options: AsyncOptions = {},
  ) {
    this.concurrency = options.concurrency ?? 4;
    if (!(this.concurrency >= 1)) throw new Error('the concurrency of context.async must be at least 1');
  }

  readonly operator: OperatorFunction<I, O> = (source) =>
    new Observable((subscriber) => {
      this.subscriber = subscriber;
      this.isEnding = false;
      const pipe = Pipe.wiring;
      const from = pipe?.feeders.length ?? 0;
      let place: Stage | undefined;
      const subscription = source.subscribe({
        next: (value) => {
          const stage = place?.feedsState && place.host.isInTurn() ? place : undefined;
          stage?.beginWork();
          this.turns.task.beginWork();
          this.waiting.push({ tuple: this.turns.current(), value, stage });
          this.startJobs();
        },
        error: (error) => subscriber.error(error),
        // On an inner observable, `mergeMap` waits for this.
        complete: () => {
          this.isEnding = true;
          this.endIfIdle();
        },
      });
      if (pipe && pipe.feeders.length > from) place = pipe.stageFor('context.async', 'nothing', from);
      return subscription;
    });

  private endIfIdle(): void {
    if (this.isEnding && this.started.length === 0) this.subscriber?.complete();
  }

  private startJobs(): void {
    while (this.waiting.length > 0 && this.started.length < this.concurrency) {
      const job = this.waiting.shift()!;
      this.started.push(job);
      void this.run(job);
    }
    const full = this.started.length >= this.concurrency;
    if (full !== this.holding) this.turns.task.onPressure((this.holding = full));
  }

  private async run(job: Job<I, O>): Promise<void> {
    const { host, clock, meter } = this.turns.task;
    const { id, key, origin } = job.tuple;
    const attempt = (): Promise<O> =>
      withTimeout(host, this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS, async (signal) =>
        this.work(job.value, { signal, id, key, now: Math.floor(origin.at) }),
      );
    const start = clock.monotonic();
    try {
      const result = await (this.options.retry ? persistently(host, attempt) : attempt());
      meter.bytesOut += sizeOf(result);
      job.outcome = { result };
    } catch (error) {
      job.outcome = { error };
    }
    meter.asyncMs += clock.monotonic() - start;
    this.emitFinished();
  }

  private emitFinished(): void {
    const { task } = this.turns;
    for (let job = this.started.peek(); job?.outcome && !task.stopped; job = this.started.peek()) {
      const { tuple, outcome, stage } = job;
      this.started.shift();
      if (stage) this.turns.resume(tuple, () => stage.catchUp());
      if ('error' in outcome) task.reject(tuple, outcome.error);
      else this.turns.resume(tuple, () => this.subscriber?.next(outcome.result));
      if (stage) this.turns.resume(tuple, () => stage.endWork());
      this.startJobs();
      this.endIfIdle();
      task.endWork();
    }
  }
}
