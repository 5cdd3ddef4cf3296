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
  /** True for the run's embedded broker, which makes publishers wait and so never drops a message. */
  embedded?: boolean;
  /** 4 is MQTT 3.1.1. The default is 5, falling back to 3.1.1 if the broker refuses it. */
  protocolVersion?: 4 | 5;
  /** A prefix for the client id of every connection, for brokers that restrict ids. */
  clientId?: string;
}

/** What every source, operator and sink knows about where it runs. */
export interface StepContext {
  readonly topology: string;
  readonly step: string;
  /** The number of this parallel instance of the step, from 0. */
  readonly instance: number;
  readonly node: string;
  /** True when the step was declared with `onEach`, so that it also runs on other nodes. */
  readonly onEach: boolean;
  /** True under `--simulate`. Keep simulated data out of the places where live data goes. */
  readonly simulated: boolean;
  /** True under `freshet replay`. A replay's results are meant to replace those already stored. */
  readonly replaying: boolean;
  /** The prefix for every MQTT topic: empty in a live run, and `simulated/` under `--simulate`. */
  readonly topicPrefix: string;
  /** A folder on this node for embedded stores, shared between topologies. */
  readonly storeDir: string;
  /** The cluster's broker, as this node reaches it. */
  readonly broker: BrokerSettings;
  /** A 32-byte secret for sealing output. It is the same on every node, and `freshet open` uses it. */
  readonly sealKey: Uint8Array;
  /** Aborts when this instance stops. Close your connections then. */
  readonly signal: AbortSignal;
  /** Shows a warning in the log and the status. Repeats are rate-limited. */
  warn(message: string): void;
}

/**
 * The state of the current tuple's key. It is checkpointed, and moves with its task to another node. You can store
 * plain data, Map, Set and typed arrays.
 */
export interface KeyedState<S> {
  /** Returns the key's value. You may change it in place while handling the current tuple. */
  get(): S | undefined;
  /** Replaces the key's value. */
  set(value: S): void;
  /** Deletes the key's value and timer. Its named values, lists and maps stay. */
  delete(): void;
  /** Returns the value that was set while handling a broadcast or unkeyed tuple. Do not change it. */
  common(): S | undefined;
  /**
   * Sets the key's timer to a time on the clock of `context.now`, or cancels it with `undefined`. `context.wakes` emits
   * when the timer is due. The operator must declare `state: { timers: true }`.
   */
  wakeAt(time: number | undefined): void;
  /** Another value and timer for each key. Call this once, while building the pipe, and keep the handle. */
  named<T>(name: string): NamedState<T>;
  /** A queue for each key, as fast when long as when short. Call this once, while building the pipe. */
  list<T>(name: string): ListState<T>;
  /** A map for each key, as fast when large as when small. Call this once, while building the pipe. */
  map<V>(name: string): MapState<V>;
}

/** A named value and timer of the current key. */
export interface NamedState<T> extends Pick<KeyedState<T>, 'get' | 'set' | 'delete' | 'wakeAt'> {
  /** Emits the timer's time when it is due. A key's timers fire in order of time, and then of name. */
  readonly wakes: Observable<number>;
}

/**
 * The current key's queue. It iterates from the oldest item. Finish iterating before you change the list, and before
 * you finish handling the tuple.
 */
export interface ListState<T> extends Iterable<T> {
  readonly length: number;
  push(item: T): void;
  /** Returns the oldest item. */
  first(): T | undefined;
  /** Removes and returns the oldest item. */
  shift(): T | undefined;
  clear(): void;
}

/** The current key's map. */
export interface MapState<V> {
  readonly size: number;
  /** You may change the returned value in place while handling the current tuple. */
  get(key: string): V | undefined;
  has(key: string): boolean;
  set(key: string, value: V): void;
  /** Returns whether the key was present. */
  delete(key: string): boolean;
  /** The order is arbitrary, but the same after a recovery. While iterating, you may delete entries but not add any. */
  entries(): IterableIterator<[string, V]>;
  clear(): void;
}

export interface AsyncOptions {
  /** The most calls in flight at once. Default 4. */
  concurrency?: number;
  /** The time limit for one call. Default 30,000. */
  timeoutMs?: number;
  /** If true, a call that fails or times out is retried with backoff, until it succeeds or throws `Rejection`. */
  retry?: boolean;
}

/** Describes one call of `context.async`. `id`, `key` and `now` are those of the call's input tuple. */
export interface AsyncCall {
  /** Aborts at the time-out, and when the task stops. */
  readonly signal: AbortSignal;
  readonly id: string;
  readonly key: string;
  readonly now: number;
}

/**
 * The fields of an operator's context that change with each tuple or timer. Read them from the context while handling
 * one. They are declared as a class's accessors, which TypeScript leaves out of a spread or rest copy.
 */
export declare class CurrentTuple {
  /** The key that the nearest `keyBy` upstream gave the tuple. */
  get key(): string;
  /**
   * When the source logged the tuple, in whole ms. Use this instead of `Date.now()`: it is the same after a recovery.
   */
  get now(): number;
  /** `now` to the microsecond, for timing a reading by its arrival. It differs for every input of a source. */
  get arrival(): number;
  /**
   * When the current run started, or 0 while handling input left by an earlier run. Freshet may not have been listening
   * before this time, so do not count that as a device's silence.
   */
  get listeningSince(): number;
  /** True if the step's time is already past `now`, as it is for a replayed dead letter. */
  get isOverdue(): boolean;
  /**
   * True if the tuple was logged in the last 30 s and is handled for the first time: not in a recovery or a replay, nor
   * as a dead letter. It is not the same in a recovery, so let it decide on effects, and never on state or results.
   */
  get isLive(): boolean;
}

/**
 * What an operator's implementation is given. `key`, `now`, `state` and `id` refer to the tuple or timer being handled.
 */
export interface OperatorContext<S = unknown> extends StepContext, CurrentTuple {
  /** True if no later step keeps state, so a result that corrects an earlier one cannot be counted twice. */
  readonly statelessDownstream: boolean;
  readonly state: KeyedState<S>;
  /**
   * Emits the time of each `state.wakeAt` timer when it is due. `key` and `state` are then those of the timer's key.
   */
  readonly wakes: Observable<number>;
  /** Returns the tuple's id, which is unique within the step and the same after a recovery. */
  id(): string;
  /** For operators that declare `windowMs`: call this with the tuple's event time, before emitting anything for it. */
  windowed(time: number): void;
  /** Counts the tuple as dropped on purpose. Use a few fixed reasons, because they become labels of metrics. */
  drop(reason: string): void;
  /**
   * Makes a dead letter of the tuple, as throwing does, but returns normally. With `held`, the letter contains that
   * value instead.
   */
  reject(reason: string, options?: { held?: unknown }): void;
  /**
   * Makes an operator that calls `work` for each value. Backpressure and checkpoints wait for the calls, and results
   * keep the order of their inputs.
   */
  async<I, O>(
    work: (value: I, call: AsyncCall) => Promise<O>,
    options?: AsyncOptions,
  ): OperatorFunction<I, O>;
}

/** A value in a source's log, with the receipt that was passed to `accept`. */
export interface LoggedValue<T> {
  value: T;
  receipt: unknown;
}

/**
 * Identifies a rejected input that its sender may deliver again. If `mayRepeat` is true and a recent dead letter has
 * the same value and `receipt`, no second letter is made.
 */
export interface Sending {
  receipt: string | number;
  mayRepeat: boolean;
}

/** The fields of a source's context that change while it runs. As with `CurrentTuple`, a copy does not have them. */
export declare class CurrentLog {
  /** True while the log is at its cap or the disk is full. Stop taking input until `room()` resolves. */
  get full(): boolean;
  /** The position in the log that the next value will get. */
  get position(): number;
}

/** What a source's `open` is given. Most sources need only `accept`, `full`, `room` and `signal`. */
export interface SourceContext<T> extends StepContext, CurrentLog {
  /** The id of this source's log. It lasts until `--fresh`, so it makes a good id for a persistent session. */
  readonly logId: string;
  /** The filter given with `--topic`, if this is the topology's main source. */
  readonly topicOverride: string | undefined;
  /** The names of all the topology's sources, including their former names from `was`. */
  readonly sources: readonly string[];
  /** The step's name when its log was created. Use it with `logId` to name a session that survives a rename. */
  readonly firstName: string;
  /** The ids of the logs that this source has had on other machines. */
  readonly formerLogIds: readonly string[];
  /** Returns the last values logged (up to 1,024), oldest first. Use them to resume after a restart. */
  recent(): LoggedValue<T>[];
  /** Resolves when the log is no longer full. */
  room(): Promise<void>;
  /**
   * Appends a value to the log, and resolves once it would survive a power cut. Acknowledge the input only then.
   * Calls in one turn of the event loop share one write and one promise. The promise never rejects: on a full disk it
   * waits for space. `receipt` is stored with the value, for `recent()` and `unconfirmed()`.
   */
  accept(value: T, receipt?: unknown): Promise<void>;
  /** Like `accept`, but waits up to 1.5 s to share a later sync, which reduces wear on the disk. */
  acceptLazily(value: T, receipt?: unknown): Promise<void>;
  /** Ends the wait of `acceptLazily`, and resolves once every accepted value may be acknowledged. */
  flush(): Promise<void>;
  /**
   * Records that the sender has received its acknowledgements up to this position, and will not resend those values.
   */
  confirm(position: number): void;
  /** Returns the values after the confirmed position (up to 65,535), oldest first. Use them to detect redeliveries. */
  unconfirmed(): Iterable<LoggedValue<T>>;
  /** Runs `work` when `signal` aborts, and keeps the log open until it ends or `deadline` aborts. Send your last acknowledgements there. */
  onStop(work: (deadline: AbortSignal) => Promise<void>): void;
  /** Counts an input as dropped on purpose. */
  drop(reason: string): void;
  /**
   * Makes a dead letter of input that cannot be logged. Resolves once the letter would survive a power cut. Acknowledge
   * the input only then.
   */
  reject(value: unknown, reason: string, sending?: Sending): Promise<void>;
  /**
   * Warns that input may have been lost before it arrived. The warning stays in the status, so say how to fix the
   * cause.
   */
  warnOfLoss(message: string): void;
  /**
   * Reports whether input can arrive. The run is `ready` only while it can. The default is true once `open` has ended.
   * The run's health shows `cause`, so keep secrets out of it.
   */
  setConnected(connected: boolean, cause?: string): void;
  /**
   * Reports the parts of the input that cannot be read while the rest can, each with its name and the cause. The run's
   * health is `degraded` until the list is empty again.
   */
  setProblems(problems: readonly string[]): void;
  /**
   * Reports whether the sender has older input still to deliver, as a broker has after an outage. Joins wait for that
   * input, as they do while the source is not connected. The default is false.
   */
  setBacklog(hasBacklog: boolean): void;
  /** Reports a fault that waiting cannot fix, such as a wrong password. If the run is still starting, it ends. */
  fail(message: string): void;
}

/** What a sink's `open` is given. */
export interface SinkContext extends StepContext {
  /** A connection to the cluster's broker, shared by the sinks on this node. */
  readonly publisher: Publisher;
}

/** Publishes MQTT messages at QoS 1 and in order, and keeps trying through outages. */
export interface Publisher {
  /**
   * Resolves when the broker has acknowledged every message. If one is invalid, it sends none and throws `Rejection`.
   */
  publish(messages: readonly OutgoingMessage[], signal?: AbortSignal): Promise<void>;
  readonly connected: boolean;
}

export interface OutgoingMessage {
  topic: string;
  payload: Uint8Array | string;
  retain?: boolean;
}

/** A result for a sink to write. */
export interface Delivery<T> {
  readonly value: T;
  /** The result's id, which is the same if the result is delivered again. Use it to write idempotently. */
  readonly id: string;
  readonly key: string;
  /** When the source logged the input that caused this result, in whole ms. */
  readonly now: number;
  /** `now` to the microsecond. It differs for every input of a source. */
  readonly arrival: number;
  /** True if the result may already have been written, before a restart or by an attempt that seemed to fail. */
  readonly mayRepeat: boolean;
}

/** An open sink. */
export interface SinkWriter<T> {
  /**
   * Writes a batch, and resolves once it is safely stored. What happens if it throws depends on the error:
   * - `Rejection`: the batch is split to find the bad result, which becomes a dead letter.
   * - `RetryLater`: the batch is retried after the given delay, and nothing is rejected.
   * - Any other: the batch is retried with backoff. A result that keeps failing while others succeed is rejected.
   */
  write(batch: readonly Delivery<T>[], signal: AbortSignal): Promise<void>;
  /** Called when the task stops. */
  close?(): void | Promise<void>;
}
