// The three kinds of part that a topology is made of.
import type { OperatorFunction } from 'rxjs';
import type { OperatorContext, SinkContext, SinkWriter, SourceContext } from './context.js';

/** The name of the operator of a step that is given a bare RxJS operator. */
export const RXJS_STEP = 'rxjs';

export type BuildPipe<I, O, S> = (context: OperatorContext<S>) => OperatorFunction<I, O>;

export interface Implementation<I, O, S = unknown> {
  build: BuildPipe<I, O, S>;
  /** Loads what `build` needs. If it fails, this implementation is left out with a warning. */
  load?: () => Promise<unknown>;
  /** Converts one key's state from any of the operator's implementations, this one included. It may be applied again to its own result. */
  adopt?: (state: S) => S;
  /** No other implementation can take over this one's state. */
  irreversible?: boolean;
  /** How many ms of latency it is worth to avoid this implementation's lower quality. */
  penaltyMs?: number;
  /** It is used only where a step pins it. */
  onlyIfPinned?: boolean;
}

export interface StateSpec<S = unknown> {
  /** Raise it when the state's shape changes. Older state must then be discarded, with `--discard`. Default 1. */
  version?: number;
  /** A key with no tuple for this long, and no timer, is forgotten. By default none is. */
  ttlMs?: number;
  /** Past this many keys in one task, the longest unused is forgotten. By default there is no cap. */
  maxKeys?: number;
  /** The operator uses `wakeAt`. */
  timers?: boolean;
  /** The memory that one key's state takes, where it can grow large. Selection uses it. */
  bytesOf?: (state: S) => number;
}

export interface OperatorSpec<I, O, S = unknown> {
  /** They do the same job. The first is used until measurements favour another. */
  implementations: Record<string, BuildPipe<I, O, S> | Implementation<I, O, S>>;
  /** Needed to use `context.state`. */
  state?: StateSpec<S>;
  /** It reads or writes the outside world, so it is never run on samples to measure it. */
  effects?: boolean;
  /**
   * It is a window of about this length: a result with `start` and `end` covers its key's tuples that were
   * `windowed` between them. `freshet replay` leaves out the results that it has only part of.
   */
  windowMs?: number;
  /** Throws for a fault in the options that takes loading to find. The command line calls it before deploying. */
  check?: () => Promise<unknown>;
}

/** What an MQTT source reads, for finding loops. */
export interface Subscription {
  /** The URL of a broker other than the cluster's. */
  broker?: string;
  filters: readonly string[];
  /** `override` stands in for the filters, as with `--topic`. */
  takes(topic: string, override?: string): boolean;
}

/** Where an MQTT sink publishes, for finding loops. */
export interface Publication {
  /** The URL of a broker other than the cluster's. */
  broker?: string;
  topic(where: { topology: string; step: string }, result: unknown): string;
}

export interface SourceSpec<T> {
  /** Starts taking input, until `context.signal` aborts. If it fails it is called again, with backoff. */
  open(context: SourceContext<T>): void | Promise<void>;
  /** The MQTT filters that it reads on the cluster's broker. The first such source is what `--topic` replaces. */
  topics?: readonly string[];
  subscription?: Subscription;
  /** Turns a simulated or sample message into this source's value, or `undefined` if it would not take it. */
  fromMessage?(message: SampleMessage): T | undefined;
  /** Lets `rejected replay` pass on a value that was given to `context.reject`. It throws if that is still unfit. */
  readmit?(value: unknown): void;
}

export interface SinkSpec<T> {
  /** If it fails it is called again, with backoff. */
  open(context: SinkContext): SinkWriter<T> | Promise<SinkWriter<T>>;
  /** The most results in one write. A batch holds what is ready, and never waits to fill. Default 500. */
  maxBatch?: number;
  /** Writes in flight at once. Above 1, a retry can change their order. Default 1. */
  concurrency?: number;
  /**
   * Results a second at which a backlog is written, or four times as fast as it came if that is more. It is for a
   * receiver that drops what comes too fast. Results that are on time never wait. Default: no limit.
   */
  catchUpRate?: number;
  /** Default 30,000. `Infinity` suits a writer that retries by itself. */
  timeoutMs?: number;
  publication?: Publication;
}

export interface SampleMessage {
  topic: string;
  payload: Uint8Array;
}

/** Makes believable input, for `--simulate` and for measuring operators. */
export interface Simulator {
  /** Messages a second. */
  readonly rate: number;
  /** The returned function gives the next message, or `undefined` for a gap. */
  start(seed: number): (now: number) => SampleMessage | undefined | Promise<SampleMessage | undefined>;
}

export interface Operator<I, O> {
  readonly kind: 'operator';
  readonly name: string;
  readonly implementations: Readonly<Record<string, Implementation<I, O>>>;
  readonly state?: StateSpec;
  readonly effects?: boolean;
  readonly windowMs?: number;
  readonly check?: () => Promise<unknown>;
}

export interface Source<T> extends SourceSpec<T> {
  readonly kind: 'source';
  readonly name: string;
}

export interface Sink<T> extends SinkSpec<T> {
  readonly kind: 'sink';
  readonly name: string;
  /** Never set. It makes a stream of the wrong type a compile error, which a method's parameter would not. */
  readonly accepts?: (value: T) => void;
}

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

export function defineSource<T>(name: string, spec: SourceSpec<T>): Source<T> {
  return { ...spec, kind: 'source', name };
}

export function defineSink<T>(name: string, spec: SinkSpec<T>): Sink<T> {
  return { ...spec, kind: 'sink', name };
}
