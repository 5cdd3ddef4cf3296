// A turn is the handling of one tuple or timer by an operator. The current tuple decides which key's state is in use,
// and gives the results their key, time and id.
import { AsyncLocalStorage } from 'node:async_hooks';
import { hashText } from '../platform/hash.js';
import type { KeyContext } from '../state/view.js';
import { NO_KEY } from '../api/keys.js';
import type { TaskHost } from './host.js';
import { forkBranch, internalTuple, Tuple } from './tuple.js';

/** Tracks the tuple that an operator task is handling. */
export class Turns implements KeyContext {
  /** The tuple being handled. Between turns, it is the latest input. */
  current: Tuple;
  inTurn = false;
  /** The time of the input or watermark that the task is reacting to. A timer's own time can be earlier. */
  triggerTime = 0;
  /** How many inputs have led to nothing since the last `takeUnused`. */
  private unused = 0;
  private readonly forkSalt: number;
  /** Following calls through timers and promises slows the whole process, so it starts at the first late result. */
  private tracing: { calls: AsyncLocalStorage<Tuple>; inputs: WeakMap<object, Tuple> } | undefined;

  constructor(private readonly host: TaskHost) {
    this.forkSalt = hashText(`${host.context.step} rxjs`);
    this.current = this.timerTuple(NO_KEY, Math.floor(host.clock.now()), 0);
    host.context.signal.addEventListener('abort', () => this.tracing?.calls.disable());
  }

  /** The key whose state is to be used. */
  key(): string {
    if (!this.inTurn) throw new Error('state can be used only while a tuple or timer is being handled');
    this.markUsed(this.current);
    return this.current.key;
  }

  now(): number {
    return Math.floor(this.current.origin.at);
  }

  isSpread(): boolean {
    return this.current.isSpread;
  }

  cause(): number {
    const { branch, origin } = this.current;
    return forkBranch(branch, origin.position, origin.at | 0);
  }

  /** Passes a new input to `pipe` in a turn of its own. */
  runInput(tuple: Tuple, pipe: { push(value: unknown): void }): void {
    tuple.isUnused = true;
    this.unused++;
    this.current = tuple;
    this.inTurn = true;
    if (this.tracing) this.pushTraced(tuple, pipe);
    else pipe.push(tuple.value);
    this.inTurn = false;
  }

  /** Notes that an input, or a part of one, has led to a result, a rejection, a drop or a use of state. */
  markUsed(part: Tuple): void {
    const input = part.whole ?? part;
    if (input.isUnused && this.unused > 0) this.unused--;
    input.isUnused = false;
  }

  /** Counts the inputs that have led to nothing, and starts again from zero. */
  takeUnused(): number {
    const { unused } = this;
    this.unused = 0;
    return unused;
  }

  /** Runs `action` as part of handling `tuple`, and then returns to the turn that it interrupted, if any. */
  run(tuple: Tuple, action: () => void): void {
    const { current, inTurn } = this;
    this.current = tuple;
    this.inTurn = true;
    action();
    this.current = current;
    this.inTurn = inTurn;
  }

  /** A part of the current tuple, with an id of its own. With `held`, it carries what an RxJS operator had held. */
  fork(held?: { value: unknown; heldBy: string }): Tuple {
    const { current } = this;
    const branch = forkBranch(current.branch, this.forkSalt, current.emitted++);
    const tuple = new Tuple((held ?? current).value, current.key, current.origin, branch);
    tuple.isSpread = current.isSpread;
    if (held) tuple.heldBy = held.heldBy;
    else tuple.whole = current.whole ?? current;
    return tuple;
  }

  /** The tuple that stands for a timer. Its id depends only on the unit and the arguments, so recovery repeats it. */
  timerTuple(key: string, time: number, branch: number): Tuple {
    const { step, node, onEach } = this.host.context;
    const unit = onEach ? `${step}@${node}` : step;
    const log = `t${hashText(unit + key).toString(36)}${hashText(key + unit).toString(36)}`;
    return internalTuple({ key, time }, { key, origin: { log, position: time, at: time }, branch });
  }

  /** From now on, follows each input through timers and promises, so that late results get the right key and latency. */
  startTracing(): void {
    this.tracing ??= { calls: new AsyncLocalStorage(), inputs: new WeakMap() };
  }

  /**
   * The likeliest cause of a result that comes between turns: the input that is the result itself, or else the input
   * whose call led here and has no result yet, or else the latest input.
   */
  causeOfLate(result: unknown): Tuple {
    const caller = this.tracing?.calls.getStore();
    return this.tracing?.inputs.get(result as object) ?? (caller?.emitted === 0 ? caller : this.current);
  }

  private pushTraced(tuple: Tuple, pipe: { push(value: unknown): void }): void {
    const { calls, inputs } = this.tracing!;
    if (typeof tuple.value === 'object' && tuple.value !== null) inputs.set(tuple.value, tuple);
    calls.run(tuple, () => pipe.push(tuple.value));
  }
}
