import type { Observable, OperatorFunction } from 'rxjs';

/** How to reach an MQTT broker. */
export interface BrokerSettings {
  /** mqtt, mqtts, ws or wss URLs without credentials, tried in turn. */
  urls: string[];
  username?: string;
  password?: string;
  /** PEM text. */
  ca?: string;
  cert?: string;
  key?: string;
  /** It is the run's own, which holds publishers back and so loses nothing. */
  embedded?: boolean;
  /** 4 is MQTT 3.1.1. By default it is 5, or 3.1.1 where the broker refuses that. */
  protocolVersion?: 4 | 5;
  /** What the id of every connection starts with, for a broker that restricts ids. */
  clientId?: string;
}

/** Where a step runs. */
export interface StepContext {
  readonly topology: string;
  readonly step: string;
  /** Which of the step's parallel instances this is, from 0. */
  readonly instance: number;
  readonly node: string;
  /** True when the step was declared with `onEach`, so that it also runs on other nodes. */
  readonly onEach: boolean;
  /** True under `--simulate`. Such data must not reach the places that live data goes to. */
  readonly simulated: boolean;
  /** True under `freshet replay`, whose results are meant to replace those that a run has stored. */
  readonly replaying: boolean;
  /** What goes before every MQTT topic: nothing in a live run, `simulated/` under `--simulate`. */
  readonly topicPrefix: string;
  /** A folder on this node for embedded stores, shared between topologies. */
  readonly storeDir: string;
  /** The cluster's broker, as this node reaches it. */
  readonly broker: BrokerSettings;
  /** 32 secret bytes for sealing output: the same on every node, and what `freshet open` uses. */
  readonly sealKey: Uint8Array;
  /** Aborts when this instance stops, which is the time to close connections. */
  readonly signal: AbortSignal;
  /** Tells the user, in the log and the status. Repeats are rate-limited. */
  warn(message: string): void;
}

/** The state of the current tuple's key. It is checkpointed, and follows its task to another node. */
export interface KeyedState<S> {
  /** The value may be changed in place during this call. Plain data, Map, Set and typed arrays are stored. */
  get(): S | undefined;
  set(value: S): void;
  /** Forgets the value and the timer. What the key holds under a name stays. */
  delete(): void;
  /** What was set while handling a broadcast or unkeyed tuple. Read it only. */
  common(): S | undefined;
  /** Sets this key's timer, on the clock of `now`. `undefined` cancels it. Needs `state.timers`. */
  wakeAt(time: number | undefined): void;
  /** A further value and timer for each key. Make this handle, like the next two, once, as the pipe is built. */
  named<T>(name: string): NamedState<T>;
  /** A queue for each key. Using it costs the same however long it grows. */
  list<T>(name: string): ListState<T>;
  /** A map for each key. Using it costs the same however large it grows. */
  map<V>(name: string): MapState<V>;
}

export interface NamedState<T> extends Pick<KeyedState<T>, 'get' | 'set' | 'delete' | 'wakeAt'> {
  /** Emits this timer's time when it is due. A key's timers fire in order of time, and then of name. */
  readonly wakes: Observable<number>;
}

/** Iterates from the oldest item. Finish iterating before you change the list, and within the call. */
export interface ListState<T> extends Iterable<T> {
  readonly length: number;
  push(item: T): void;
  /** The oldest item. */
  first(): T | undefined;
  /** Removes the oldest item. */
  shift(): T | undefined;
  clear(): void;
}

export interface MapState<V> {
  readonly size: number;
  /** The value may be changed in place during this call. */
  get(key: string): V | undefined;
  has(key: string): boolean;
  set(key: string, value: V): void;
  /** Says whether the key was there. */
  delete(key: string): boolean;
  /** In no particular order, but the same in a recovery. While iterating, you may delete but not add. */
  entries(): IterableIterator<[string, V]>;
  clear(): void;
}

export interface AsyncOptions {
  /** Calls in flight at once. Default 4. */
  concurrency?: number;
  /** Default 30,000. */
  timeoutMs?: number;
  /** Repeat a call that fails or times out, with backoff, until it works or throws `Rejection`. */
  retry?: boolean;
}

export interface AsyncCall {
  /** Aborts at the time-out, and when the task stops. */
  readonly signal: AbortSignal;
  readonly id: string;
  readonly key: string;
  readonly now: number;
}

/** `key`, `now`, `state` and `id` refer to the tuple or timer being handled. */
export interface OperatorContext<S = unknown> extends StepContext {
  /** From the latest `keyBy` upstream. */
  readonly key: string;
  /** When the tuple's source logged it, in whole ms. Use it in place of `Date.now()`: recovery repeats it. */
  readonly now: number;
  /** `now` to the microsecond, for timing a reading by its arrival. No two inputs of a source share one. */
  readonly arrival: number;
  /** When the run that got this input started, or 0 for what an earlier one left. Before it, silence means nothing. */
  readonly listeningSince: number;
  /** The step's time has already passed `now`, as it has for a replayed dead letter. */
  readonly isOverdue: boolean;
  /** No step after this one keeps state, so a result that corrects an earlier one is not counted twice. */
  readonly statelessDownstream: boolean;
  readonly state: KeyedState<S>;
  /** Emits a timer's time when it is due, with `key` and `state` set to its key's. */
  readonly wakes: Observable<number>;
  /** Names the tuple being handled. Unique within the step, and the same in a recovery. */
  id(): string;
  /** An operator with `windowMs` gives the event time under which it has counted the tuple, before it emits. */
  windowed(time: number): void;
  /** Counts the tuple as deliberately dropped. Keep to a few fixed reasons: they label metrics. */
  drop(reason: string): void;
  /** Makes a dead letter of the tuple, as throwing does, but lets the call go on. With `held`, the letter keeps that instead. */
  reject(reason: string, options?: { held?: unknown }): void;
  /** Asynchronous work that backpressure and checkpoints know of. Results keep their input's order. */
  async<I, O>(
    work: (value: I, call: AsyncCall) => Promise<O>,
    options?: AsyncOptions,
  ): OperatorFunction<I, O>;
}

export interface LoggedValue<T> {
  value: T;
  receipt: unknown;
}

/** A value that `mayRepeat` makes no second letter if a recent one has the same value and `receipt`. */
export interface Sending {
  receipt: string | number;
  mayRepeat: boolean;
}

export interface SourceContext<T> extends StepContext {
  /** Names this source's log. It lasts until `--fresh`, so it suits a persistent session's id. */
  readonly logId: string;
  /** The filter given with `--topic`, if this is the topology's own input. */
  readonly topicOverride: string | undefined;
  /** The names of all the topology's sources, with those that they give as `was`. */
  readonly sources: readonly string[];
  /** The step's name when its log was created. With `logId`, it names a session that must outlive a rename. */
  readonly firstName: string;
  /** The logs that this source has had on other machines. */
  readonly formerLogIds: readonly string[];
  /** The last values logged (up to 1,024), oldest first, for resuming. */
  recent(): LoggedValue<T>[];
  /** True while the log is at its cap or the disk is full. Take in nothing more until `room()` resolves. */
  readonly full: boolean;
  room(): Promise<void>;
  /**
   * Appends to the log, and resolves once the value would survive a power cut: acknowledge only then. Calls in
   * one turn of the event loop share a write and a promise. It never rejects: on a full disk it waits for space.
   * `receipt` is kept for `recent()` and `unconfirmed()`.
   */
  accept(value: T, receipt?: unknown): Promise<void>;
  /** As `accept`, but it waits up to 1.5 s for a sync that is due anyway, which spares the disk. */
  acceptLazily(value: T, receipt?: unknown): Promise<void>;
  /** Ends that wait, and resolves once all that was accepted may be acknowledged. */
  flush(): Promise<void>;
  /** The position in the log that the next value gets. */
  readonly position: number;
  /** Notes that the sender has its acknowledgements up to this position, and will not send those values again. */
  confirm(position: number): void;
  /** The values after the confirmed position (up to 65,535), oldest first, for telling a redelivery. */
  unconfirmed(): Iterable<LoggedValue<T>>;
  /** Runs `work` when `signal` aborts, and keeps the log open until it ends: the time for last acknowledgements. */
  onStop(work: () => Promise<void>): void;
  /** Counts input that is left out on purpose. */
  drop(reason: string): void;
  /** Makes a dead letter of input that cannot be logged. Resolves once that would survive a power cut: acknowledge only then. */
  reject(value: unknown, reason: string, sending?: Sending): Promise<void>;
  /** Says once, and keeps in the status, that input may have been lost before it arrived. Name the cure. */
  warnOfLoss(message: string): void;
  /** Whether input can arrive now. The run is `ready` only while it can. Unless said, it can once `open` ends. */
  setConnected(connected: boolean): void;
  /** Reports a fault that waiting cannot cure, such as a wrong password. It ends a run that is starting. */
  fail(message: string): void;
}

export interface SinkContext extends StepContext {
  /** The cluster's own connection for results, shared by the sinks of this node. */
  readonly publisher: Publisher;
}

/** Publishes at QoS 1, in order, through outages. */
export interface Publisher {
  /** Resolves when the broker has acknowledged them all. Throws `Rejection`, sending none, for a bad one. */
  publish(messages: readonly OutgoingMessage[], signal?: AbortSignal): Promise<void>;
  readonly connected: boolean;
}

export interface OutgoingMessage {
  topic: string;
  payload: Uint8Array | string;
  retain?: boolean;
}

/** A result on its way out. */
export interface Delivery<T> {
  readonly value: T;
  /** Derived from the result's origin, so a repeat has the same one: use it to write idempotently. */
  readonly id: string;
  readonly key: string;
  /** When the input that caused it was logged, in whole ms. */
  readonly now: number;
  /** `now` to the microsecond. No two inputs of a source share one. */
  readonly arrival: number;
  /** It may have been written already, before a restart or by an attempt that seemed to fail. */
  readonly mayRepeat: boolean;
}

export interface SinkWriter<T> {
  /**
   * Resolves once the batch is safe. After `Rejection` the batch is split until the culprit is found and
   * rejected. After any other error it is tried again, with backoff, and a result that keeps failing while others
   * are written is rejected too. After `RetryLater` none is.
   */
  write(batch: readonly Delivery<T>[], signal: AbortSignal): Promise<void>;
  close?(): void | Promise<void>;
}
