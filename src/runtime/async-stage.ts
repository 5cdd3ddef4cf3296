import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { Queue } from '../platform/queue.js';
import type { AsyncCall, AsyncOptions } from '../api/context.js';
import { Pipe } from '../api/rxjs/pipe.js';
import type { Stage } from '../api/rxjs/stage.js';
import { DEFAULT_TIMEOUT_MS, withRetries, withTimeout } from './attempts.js';
import type { Task } from './task.js';
import { sizeOf, type Tuple } from './tuple.js';
import type { Turns } from './turns.js';

interface PendingCall<I, O> {
  tuple: Tuple;
  value: I;
  /** Set if stateful operators follow, whose timers must wait for this call. */
  stage: Stage | undefined;
  outcome?: { result: O } | { error: unknown };
}

/**
 * Implements `context.async`. Calls belong to the stage, not to a subscription, so they survive when an error further
 * down the pipe makes the task subscribe again.
 */
export class AsyncStage<I, O> {
  private readonly started = new Queue<PendingCall<I, O>>();
  /** Calls that have not started. A full stage holds its task, so these all come from one input. */
  private readonly waiting = new Queue<PendingCall<I, O>>();
  private readonly concurrency: number;
  /** Unset on an inner observable, which `mergeMap` or the like times as a whole. */
  private recordCall: ((ms: number) => void) | undefined;
  private subscriber: Subscriber<O> | undefined;
  private isHolding = false;
  private isEnding = false;

  constructor(
    private readonly task: Task,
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
      const pipe = Pipe.subscribing;
      if (pipe) this.recordCall ??= this.task.addStage(this.concurrency);
      const from = pipe?.upstream.length ?? 0;
      let ownStage: Stage | undefined;
      const subscription = source.subscribe({
        next: (value) => {
          const stage = ownStage?.feedsState && this.turns.inTurn ? ownStage : undefined;
          stage?.beginWork();
          this.task.beginWork();
          this.waiting.push({ tuple: this.turns.current, value, stage });
          this.startCalls();
        },
        error: (error) => subscriber.error(error),
        // If the stage is on an inner observable, `mergeMap` waits for this completion.
        complete: () => {
          this.isEnding = true;
          this.endIfIdle();
        },
      });
      if (pipe && pipe.upstream.length > from) ownStage = pipe.stageFor('context.async', 'nothing', from);
      return subscription;
    });

  private endIfIdle(): void {
    if (this.isEnding && this.started.length === 0) this.subscriber?.complete();
  }

  private startCalls(): void {
    while (this.waiting.length > 0 && this.started.length < this.concurrency) {
      const call = this.waiting.shift()!;
      this.started.push(call);
      void this.run(call);
    }
    const full = this.started.length >= this.concurrency;
    if (full !== this.isHolding) this.task.onPressure((this.isHolding = full));
  }

  private async run(call: PendingCall<I, O>): Promise<void> {
    const { host, clock, meter } = this.task;
    const { id, key, origin } = call.tuple;
    const attempt = (): Promise<O> =>
      withTimeout(host, this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS, async (signal) =>
        this.work(call.value, { signal, id, key, now: Math.floor(origin.at) }),
      );
    const start = clock.monotonic();
    try {
      const result = await (this.options.retry ? withRetries(host, attempt) : attempt());
      meter.bytesOut += sizeOf(result);
      call.outcome = { result };
    } catch (error) {
      call.outcome = { error };
    }
    this.recordCall?.(clock.monotonic() - start);
    this.emitFinished();
  }

  private emitFinished(): void {
    const { task } = this;
    for (let call = this.started.peek(); call?.outcome && !task.stopped; call = this.started.peek()) {
      const { tuple, outcome, stage } = call;
      this.started.shift();
      if (stage) this.turns.run(tuple, () => stage.catchUp());
      if ('error' in outcome) task.reject(tuple, outcome.error);
      else this.turns.run(tuple, () => this.subscriber?.next(outcome.result));
      if (stage) this.turns.run(tuple, () => stage.endWork());
      this.startCalls();
      this.endIfIdle();
      task.endWork();
    }
  }
}
