// The three kinds of part that a topology is made of.
import type { OperatorFunction } from 'rxjs';
import type { OperatorContext, SinkContext, SinkWriter, SourceContext } from './context.js';

/** The operator name of a step that was given a plain RxJS operator. */
export const RXJS_STEP = 'rxjs';

export type BuildPipe<I, O, S> = (context: OperatorContext<S>) => OperatorFunction<I, O>;

/** One way to do an operator's job. */
export interface Implementation<I, O, S = unknown> {
  /** Returns the RxJS operator that a task runs. */
  build: BuildPipe<I, O, S>;
  /** Loads what `build` needs, such as a library. If it fails, this implementation is left out with a warning. */
  load?: () => Promise<unknown>;
  /**
   * Converts one key's state for this implementation. It must accept the state of any of the operator's
   * implementations, including its own result.
   */
  adopt?: (state: S) => S;
  /** True if no other implementation can take over this one's state. */
  irreversible?: boolean;
  /**
   * The cost of this implementation's lower quality, as ms of latency. It is chosen only if it saves more than that.
   */
  penaltyMs?: number;
  /** True to use this implementation only in steps that name it in their `implementation` option. */
  onlyIfPinned?: boolean;
}

/** Some of an object's fields, each whole or with some of its own. For an array, they apply to each item. */
export interface Fields {
  [name: string]: true | Fields;
}

/** An alert that has been raised and not cleared, as the dashboard shows it beside its key. */
export interface OpenAlert {
  /** What is wrong, in a word, such as `threshold`. */
  kind: string;
  /** When the trouble began. */
  since: number;
  /** The key's latest reading. */
  reading?: {
    name?: string;
    value?: number | string | boolean;
    unit?: string;
    fields?: Record<string, string>;
  };
}

/** Describes the state that an operator keeps for each key. */
export interface StateSpec<S = unknown> {
  /** Raise this when the state's shape changes. Older state must then be discarded with `--discard`. Default 1. */
  version?: number;
  /** Forget a key that has had no tuple for this long and has no timer. By default keys are never forgotten. */
  ttlMs?: number;
  /** Past this many keys in one task, forget the least recently used. By default there is no cap. */
  maxKeys?: number;
  /** Makes `freshet state` show only these fields of a key's value, and none of its named state. */
  show?: Fields;
  /** Set this to use `wakeAt`. */
  timers?: boolean;
  /**
   * Estimates the memory of one key's state. Give this if the state can grow large: it guides the choice of
   * implementation.
   */
  bytesOf?: (state: S) => number;
  /** Gives the alert that is open in a key's state, if any. It is called for each tuple, so it should be quick. */
  alert?: (state: S) => OpenAlert | undefined;
}

export interface OperatorSpec<I, O, S = unknown> {
  /** One or more ways to do the same job, by name. The first is used until measurements favour another. */
  implementations: Record<string, BuildPipe<I, O, S> | Implementation<I, O, S>>;
  /** Set this, even to `{}`, to use `context.state`. */
  state?: StateSpec<S>;
  /** True if the operator reads or writes the outside world. Freshet then never runs it on samples to measure it. */
  effects?: boolean;
  /** True if the operator's state is a result in itself, for `freshet state`. It then needs no sink after it. */
  mayEndBranch?: boolean;
  /**
   * Declares the operator a window of about this length. A result with `start` and `end` covers the tuples of its key
   * whose `context.windowed` time lies between them. `freshet replay` leaves out windows for which it has only part of
   * the input.
   */
  windowMs?: number;
  /**
   * Checks options in ways that need loading, and throws if they are bad. The command line calls this before deploying.
   */
  check?: () => Promise<unknown>;
}

/** What an MQTT source reads. Freshet uses this to warn of loops, and the embedded broker to hold input for it. */
export interface MqttSubscription {
  /** The URL of a broker other than the cluster's. */
  broker?: string;
  filters: readonly string[];
  /** Filters of the topics that the source leaves out. */
  exclude?: readonly string[];
}

/** Where an MQTT sink publishes. Freshet uses this to warn of loops. */
export interface MqttPublication {
  /** The URL of a broker other than the cluster's. */
  broker?: string;
  topic(where: { topology: string; step: string }, result: unknown): string;
}

export interface SourceSpec<T> {
  /** Starts taking input, which goes on until `context.signal` aborts. If `open` fails, it is retried with backoff. */
  open(context: SourceContext<T>): void | Promise<void>;
  /**
   * The MQTT filters that the source reads on the cluster's broker. `--topic` applies to the first source that has any.
   */
  topics?: readonly string[];
  subscription?: MqttSubscription;
  /** Turns a simulated or sample message into a value. Returns `undefined` if the source would ignore the message. */
  fromMessage?(message: SampleMessage): T | undefined;
  /** Lets `rejected replay` pass on a value that was given to `context.reject`. Throw if the value is still invalid. */
  readmit?(value: unknown): void;
  /** Throws if the source cannot work, without contacting its input. The command line calls this before deploying. */
  check?: () => unknown;
}

export interface SinkSpec<T> {
  /** Opens the sink for one task. If `open` fails, it is retried with backoff. */
  open(context: SinkContext): SinkWriter<T> | Promise<SinkWriter<T>>;
  /** The most results in one write. A batch takes what is ready, and never waits to fill up. Default 500. */
  maxBatch?: number;
  /** The most writes in flight at once. Above 1, a retry can change their order. Default 1. */
  concurrency?: number;
  /**
   * Limits how fast a backlog is written, for a receiver that drops what comes too fast. The limit is this many results
   * per second, or four times the rate at which they arrived if that is more. Live results never wait. By default there
   * is no limit.
   */
  catchUpRate?: number;
  /** The time limit for one write. Default 30,000. Use `Infinity` if the writer retries by itself. */
  timeoutMs?: number;
  publication?: MqttPublication;
  /** A sink that costs as much and reaches nothing real, for `freshet bench`. Without one, results are discarded. */
  standIn?(): Sink<T>;
}

export interface SampleMessage {
  topic: string;
  payload: Uint8Array;
}

/** Generates realistic input, for `--simulate` and for measuring operators. */
export interface Simulator {
  /** Messages per second. */
  readonly rate: number;
  /** Returns a function that gives the next message, or `undefined` for a gap. */
  start(seed: number): (now: number) => SampleMessage | undefined | Promise<SampleMessage | undefined>;
}

export interface Operator<I, O> extends Readonly<Omit<OperatorSpec<I, O>, 'implementations'>> {
  readonly kind: 'operator';
  readonly name: string;
  readonly implementations: Readonly<Record<string, Implementation<I, O>>>;
}

export interface Source<T> extends SourceSpec<T> {
  readonly kind: 'source';
  readonly name: string;
}

export interface Sink<T> extends SinkSpec<T> {
  readonly kind: 'sink';
  readonly name: string;
  /** Never set. This field makes a stream of the wrong type a compile error, which a method's parameter would not. */
  readonly accepts?: (value: T) => void;
}

/** Defines an operator, to pass to `stream.pipe`. */
export function defineOperator<I, O, S = unknown>(name: string, spec: OperatorSpec<I, O, S>): Operator<I, O> {
  const implementations = Object.fromEntries(
    Object.entries(spec.implementations).map(([id, given]) => [
      id,
      typeof given === 'function' ? { build: given } : given,
    ]),
  );
  // The state's type matters only inside the operator.
  return { ...spec, kind: 'operator', name, implementations } as Operator<I, O>;
}

/** Defines a source, to pass to `t.source`. */
export function defineSource<T>(name: string, spec: SourceSpec<T>): Source<T> {
  return { ...spec, kind: 'source', name };
}

/** Defines a sink, to pass to `stream.sink`. */
export function defineSink<T>(name: string, spec: SinkSpec<T>): Sink<T> {
  return { ...spec, kind: 'sink', name };
}
