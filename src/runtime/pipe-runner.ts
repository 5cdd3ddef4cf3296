import { Observable, type Observer, type Subscriber, type Subscription } from 'rxjs';
import type { OperatorContext } from '../api/context.js';
import { Pipe, type PipeShape } from '../api/rxjs/pipe.js';
import type { PipeHost, Turn } from '../api/rxjs/stage.js';
import type { Task } from './task.js';
import type { Tuple } from './tuple.js';
import type { Turns } from './turns.js';

/** Runs an operator task's RxJS pipe: pushes values in, passes results on, and subscribes again after an error. */
export class PipeRunner implements PipeHost {
  context!: OperatorContext;
  isCompleted = false;
  private pipe!: Pipe;
  private subscription: Subscription | undefined;
  /** The subscribers of `input`. A Subject would allocate a closure and an iterator for each value. */
  private subscribers: readonly Subscriber<unknown>[] = [];
  /** The pipe has subscribed again in the middle of a `push`, whose value the later branches must still get. */
  private hasResumed = false;

  /** What an implementation's operator is applied to. */
  readonly input = Pipe.input(
    new Observable<unknown>((subscriber) => {
      this.hasResumed = Pipe.subscribing?.isResuming ?? false;
      this.subscribers = [...this.subscribers, subscriber];
      return () => void (this.subscribers = this.subscribers.filter((other) => other !== subscriber));
    }),
  );

  constructor(
    readonly task: Task,
    private readonly turns: Turns,
    private readonly emit: (value: unknown, cause: Tuple) => void,
  ) {
    task.host.context.signal.addEventListener('abort', () => this.subscription?.unsubscribe());
  }

  /** Replaces the running pipe, if any, with `output`. Throws if that cannot be durable or fails `check`. */
  run(output: Observable<unknown>, context: OperatorContext, check: (shape: PipeShape) => void): void {
    this.subscription?.unsubscribe();
    this.pipe?.close();
    this.context = context;
    this.pipe = new Pipe(this);
    this.subscribe(output);
    if (this.pipe.refusal) throw new Error(this.pipe.refusal);
    check(this.pipe.shape);
    this.pipe.open();
  }

  /** Whether the pipe may hold values outside its state, and emit them at any time. */
  get holdsValues(): boolean {
    return this.pipe?.hasVolatile || this.task.meter.outOfTurn;
  }

  push(value: unknown): void {
    this.pipe.beforeInput();
    const { subscribers } = this;
    this.hasResumed = false;
    // An error in one branch of a fork ends them all, and they subscribe again in the same order.
    for (let i = 0; i < subscribers.length; i++)
      (this.hasResumed ? this.subscribers : subscribers)[i]?.next(value);
  }

  /** Puts a value back into the pipe after the operator that had held it. Returns false if that operator is gone. */
  reinsert(tuple: Tuple): boolean {
    const stage = this.pipe.find(tuple.heldBy!);
    if (stage) this.turns.run(tuple, () => stage.emit(tuple.value));
    return stage !== undefined;
  }

  isInTurn(): boolean {
    return this.turns.inTurn;
  }

  lateTurn(value: unknown): Turn {
    this.task.noteChange();
    this.task.meter.outOfTurn = true;
    this.turns.startTracing();
    return this.turnOf(this.turns.causeOfLate(value));
  }

  fork(held?: { value: unknown; heldBy: string }): Turn {
    return this.turnOf(this.turns.fork(held));
  }

  timerTurn(time: number, cause: number): Turn {
    return this.turnOf(this.turns.timerTuple(this.turns.current.key, time, cause));
  }

  cause(): number {
    return this.turns.cause();
  }

  private turnOf(tuple: Tuple): Turn {
    return (action) => this.turns.run(tuple, action);
  }

  private subscribe(output: Observable<unknown>): void {
    const { task, turns } = this;
    const isDeploying = !this.subscription;
    const refusals: unknown[] = [];
    let isSubscribing = true;
    const observer: Observer<unknown> = {
      next: (value) => {
        if (value instanceof Promise) this.refusePromise(value);
        else if (turns.inTurn) this.emit(value, turns.current);
        else this.emitOutOfTurn(value, isSubscribing);
      },
      complete: () => (this.isCompleted = true),
      error: (error) => {
        if (!isSubscribing) this.rejectAndResubscribe(error, output);
        else if (isDeploying) refusals.push(error);
        else task.host.onFailure(error);
      },
    };
    this.subscription = this.pipe.subscribe(() => output.subscribe(observer));
    isSubscribing = false;
    if (refusals.length > 0) throw refusals[0];
  }

  /** An error ends an RxJS pipe, but must cost only the tuple that caused it. */
  private rejectAndResubscribe(error: unknown, output: Observable<unknown>): void {
    const cause = this.turns.inTurn ? this.turns.current : this.turns.causeOfLate(undefined);
    this.task.reject(cause, error);
    this.subscription!.unsubscribe();
    this.pipe.isResuming = (cause.whole ?? cause).heldBy !== undefined;
    this.subscribe(output);
    this.pipe.isResuming = false;
  }

  private refusePromise(promise: Promise<unknown>): void {
    // An unhandled rejection would end the process.
    promise.catch(() => {});
    this.task.reject(this.turns.current, 'the step gave a promise: use context.async for asynchronous work');
  }

  private emitOutOfTurn(value: unknown, isSubscribing: boolean): void {
    const { meter, host } = this.task;
    if (!meter.outOfTurn && !this.pipe.hasVolatile) {
      host.context.warn(
        "it emits outside its input's call, so what it holds is not checkpointed; use context.async or a window",
      );
    }
    meter.outOfTurn = true;
    if (!isSubscribing) this.turns.startTracing();
    this.emit(value, this.turns.causeOfLate(value));
  }
}
