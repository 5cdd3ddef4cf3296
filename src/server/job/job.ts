// The life of one topology across its versions, of which one executes at a time. `state.ts` has the states.
//
// Changes run one at a time on a queue, and none waits for an execution to become ready. So a stop, or a newer
// version, can always interrupt a version that is stuck. A switch to another version goes like this:
//
// 1. The new version is stored as pending. A server that restarts from here on goes on with the switch.
// 2. The old execution stops at a final checkpoint, while its sources go on logging input.
// 3. The new execution takes a savepoint, and starts.
// 4. Once it is ready, it is stored as current. If it fails first, the old version starts again on the savepoint.
import { EventEmitter } from 'node:events';
import { Condition, type Deferred, deferred, Serial } from '../../platform/async.js';
import { type Cancel, type Clock, within } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { HealthProblem } from '../../protocol/status.js';
import { Fenced } from '../../stores/checkpoints/epochs.js';
import type { History } from '../history/history.js';
import type { JobFolder } from '../job-folder.js';
import type { Print } from '../nodes/node-process.js';
import type { Execution, ExecutionStop, FinalReport } from './execution.js';
import type { JobStore } from './job-store.js';
import { RetryBackoff } from './retry.js';
import { assertTransition, isRunning, isStarting, type JobState } from './state.js';
import { type JobStatus, statusOf } from './status.js';
import {
  type ChosenVersion,
  type VersionSource,
  versionToDeploy,
  versionToExecute,
  versionToRollBackTo,
} from './version-choice.js';
import type { JobVersion } from './version.js';

/** How long a version has to become ready, unless its deploy says otherwise. */
export const READY_WITHIN_MS = 30_000;

interface JobEvents {
  state: [state: JobState, previous: JobState];
  /** The current execution is about to stop, for good or to make way for another version. */
  draining: [];
}

/** With `isService`, the job stores whether it is wanted, and is tried again after a failure. */
export interface JobOptions extends VersionSource {
  createExecution(version: JobVersion, isRedeployment: boolean): Execution;
  /** Says that the embedded broker's queue for the job is filling up, if it is. */
  queueProblem: () => HealthProblem | undefined;
  clock: Clock;
  log: Logger;
  print: Print;
  history: History;
}

export class Job extends EventEmitter<JobEvents> {
  state: JobState = 'stopped';
  /** Absent while the job is stopped or has failed. */
  execution: Execution | undefined;
  /** Why the job has failed, until it next runs or is stopped. */
  failure: { error: unknown; since: number } | undefined;
  /** Of the last execution that ended. */
  lastReport: FinalReport | undefined;
  /** Whether any version has become ready in this process. */
  hasRun = false;
  readonly store: JobStore;
  readonly log: Logger;
  /** Takes a line that the topology's code has printed. */
  readonly print: Print;
  readonly history: History;
  private readonly changes = new Serial();
  private readonly stateChange = new Condition();
  private readonly retries: RetryBackoff;
  /** Whether the current version should be running. */
  private isWanted = false;
  private isClosed = false;
  /** Settles when the pending switch ends. */
  private outcome: Deferred<void> | undefined;
  /** Cancels the deadline for becoming ready, or the wait for a retry. */
  private cancelTimer: Cancel | undefined;
  /** Why the current execution runs on the state that a failed version left, if it does. */
  private whyNotUndone: string | undefined;

  constructor(
    readonly folder: JobFolder,
    private readonly options: JobOptions,
  ) {
    super();
    ({ store: this.store, log: this.log, print: this.print, history: this.history } = options);
    this.retries = new RetryBackoff(options.clock);
  }

  get coordinator(): Execution['coordinator'] {
    if (this.execution) return this.execution.coordinator;
    throw new FreshetError(`"${this.folder.name}" is not running: start it, and run this again`);
  }

  status(): JobStatus {
    return statusOf(this, this.options.clock.now(), this.options.queueProblem);
  }

  /** Takes the job up where the last server left it. Does not wait for it to become ready. */
  resume(): Promise<void> {
    return this.enqueue(async () => {
      this.isWanted = this.store.record.wanted === 'running';
      if (this.isWanted || this.store.record.pending) await this.begin('deploying');
    });
  }

  /** Switches to a new version, and resolves to its number once it is ready. */
  deploy(version: JobVersion, readyWithinMs?: number): Promise<number> {
    return this.switchTo(() => versionToDeploy(this.options, version), readyWithinMs);
  }

  rollback(withState: boolean, readyWithinMs = READY_WITHIN_MS): Promise<number> {
    return this.switchTo(() => versionToRollBackTo(this.options, this.folder.name, withState), readyWithinMs);
  }

  /** Starts the current version, and resolves once it is ready. */
  async start(): Promise<void> {
    await this.enqueue(async () => {
      if (!this.store.current) throw new FreshetError(`"${this.folder.name}" has no version: deploy one`);
      await this.want('running');
      if (!this.execution) await this.begin('deploying');
    });
    await this.whileStarting(READY_WITHIN_MS);
    if (isRunning(this.state)) return;
    const why = this.failure ? `failed: ${messageOf(this.failure.error)}` : `is ${this.state}`;
    throw new FreshetError(`"${this.folder.name}" ${why}${this.isWanted ? '; the server keeps trying' : ''}`);
  }

  /** Drains and stops the job. It stays stopped when the server restarts. */
  stop(): Promise<void> {
    return this.enqueue(async () => {
      await this.want('stopped');
      await this.halt({});
    });
  }

  /** Drains and stops the job for good. Unless it is `removed`, the next server starts it again. `deleteData` is for remote nodes. */
  close({ removed = false, deleteData = false } = {}): Promise<void> {
    return this.changes.run(async () => {
      if (this.isClosed) return;
      if (removed) await this.want(undefined);
      this.isClosed = true;
      await this.halt(removed ? { withdraw: true, deleteData } : {});
    });
  }

  private enqueue<T>(action: () => Promise<T>): Promise<T> {
    return this.changes.run(() => {
      if (this.isClosed) throw new FreshetError(`"${this.folder.name}" is no longer hosted here`);
      return action();
    });
  }

  private async want(wanted: 'running' | 'stopped' | undefined): Promise<void> {
    if (this.options.isService && wanted !== this.store.record.wanted) await this.store.update({ wanted });
    this.isWanted = wanted === 'running';
  }

  /** If `choose` throws, the running version is undisturbed. */
  private async switchTo(choose: () => Promise<ChosenVersion>, readyWithinMs?: number): Promise<number> {
    const outcome = deferred();
    outcome.promise.catch(() => {});
    const entry = await this.enqueue(async () => {
      const { version, ...pending } = await choose();
      await this.store.beginSwitch({ ...pending, readyWithinMs }, this.options);
      this.settle(new FreshetError('a newer version has replaced it'));
      this.outcome = outcome;
      await this.begin('deploying', version);
      return pending.entry;
    });
    try {
      await outcome.promise;
      return entry.version;
    } catch (error) {
      await this.whileStarting(readyWithinMs && READY_WITHIN_MS);
      const { state, store } = this;
      const now = store.current ? `; version ${store.current.version} is ${state}` : '';
      const kept = this.whyNotUndone ? `, but ${this.whyNotUndone}` : '';
      throw new FreshetError(`version ${entry.version} was not deployed: ${messageOf(error)}${now}${kept}`);
    }
  }

  /** Starts an execution of the pending version if there is one, and otherwise of the current version. */
  private async begin(state: 'deploying' | 'recovering', loaded?: JobVersion): Promise<void> {
    this.cancelTimer?.();
    this.enter(state);
    try {
      const version = await versionToExecute(this.options, loaded, (why) => (this.whyNotUndone = why));
      this.whyNotUndone = undefined;
      await this.endExecution({ drain: state === 'deploying', successor: version });
      this.startExecution(version);
    } catch (error) {
      await this.onFailure(error);
    }
  }

  private startExecution(version: JobVersion): void {
    const { store, options } = this;
    const execution = (this.execution = options.createExecution(version, !!this.lastReport));
    // An event of an execution that has ended is ignored.
    const handle = (action: () => Promise<void>): void =>
      void this.changes.run(() => (this.execution === execution ? action() : undefined));
    const fail = (error: unknown): void => handle(() => this.onFailure(error));
    execution.coordinator.failure.catch(fail);
    execution
      .start()
      .then(() => handle(() => this.onReady(execution).catch((error) => this.onFailure(error))), fail);

    const readyWithinMs = store.record.pending?.readyWithinMs;
    if (readyWithinMs === undefined) return;
    const late = new FreshetError(`it was not ready within ${readyWithinMs / 1_000} s`);
    this.cancelTimer = options.clock.after(readyWithinMs, () =>
      handle(async () => (store.record.pending ? this.onFailure(late) : undefined)),
    );
  }

  private async onReady(execution: Execution): Promise<void> {
    const { store, options } = this;
    this.cancelTimer?.();
    const { pending, undo } = store.record;
    if (pending) await store.commit(options.isService ? { wanted: 'running' } : {});
    else if (undo !== undefined) await store.update({ undo: undefined });
    if (pending) await store.prune().catch(this.warn);
    [this.isWanted, this.hasRun, this.failure] = [true, true, undefined];
    this.retries.onReady();
    if (options.isService) this.log('info', `version ${store.record.current} is running`);
    this.enter('running');
    this.settle();
    execution.watchConfig(async (changeNodes) => {
      if (this.state !== 'running') return;
      this.enter('rescaling');
      const isStillRescaling = (): boolean => this.execution === execution && this.state === 'rescaling';
      await changeNodes().finally(() => isStillRescaling() && this.enter('running'));
    });
  }

  /** Never rejects. */
  private async onFailure(error: unknown): Promise<void> {
    const { store, options } = this;
    const { pending } = store.record;
    // A server that has been deposed must not write to the store, or take it back.
    const isDeposed = error instanceof Fenced;
    this.cancelTimer?.();
    if (pending && !isDeposed) await store.abandon().catch(this.warn);
    if (pending && !isDeposed && this.isWanted) {
      this.log('error', `${messageOf(error)}; going back to the version before`);
      this.settle(error);
      return this.begin('recovering');
    }

    await this.endExecution({ drain: false }).catch(this.warn);
    if (options.isService && !this.isWanted) {
      this.log('error', messageOf(error));
      this.enter('stopped');
    } else {
      this.failure = { error, since: this.failure?.since ?? options.clock.now() };
      this.enter('failed');
      if (options.isService && isDeposed) this.log('error', messageOf(error));
      else if (options.isService) this.retryLater(error);
    }
    this.settle(error);
  }

  private retryLater(error: unknown): void {
    const waitMs = this.retries.nextDelayMs();
    this.log('error', `${messageOf(error)}; trying again in ${waitMs / 1_000} s`);
    this.cancelTimer = this.options.clock.after(waitMs, () => {
      void this.changes.run(() => (this.state === 'failed' ? this.begin('recovering') : undefined));
    });
  }

  private async halt(how: Pick<ExecutionStop, 'withdraw' | 'deleteData'>): Promise<void> {
    this.cancelTimer?.();
    try {
      await this.endExecution({ drain: true, ...how });
    } finally {
      if (this.state === 'deploying') await this.store.abandon().catch(this.warn);
      this.failure = undefined;
      if (this.state !== 'stopped') this.enter('stopped');
      this.settle(new FreshetError('the topology was stopped first'));
    }
  }

  private async endExecution(how: ExecutionStop): Promise<void> {
    if (!this.execution) return;
    this.emit('draining');
    try {
      this.lastReport = await this.execution.stop(how);
    } finally {
      this.execution = undefined;
    }
  }

  /** Waits for up to `ms` while a version is starting. */
  private async whileStarting(ms = 0): Promise<void> {
    const started = this.stateChange.until(() => !isStarting(this.state));
    await within(this.options.clock, ms, started, Error).catch(() => {});
  }

  /** Tells whoever asked for the pending switch how it ended. */
  private settle(error?: unknown): void {
    if (error === undefined) this.outcome?.resolve();
    else this.outcome?.reject(error);
    this.outcome = undefined;
  }

  private readonly warn = (error: unknown): void => this.log('warn', messageOf(error));

  private enter(state: JobState): void {
    const previous = this.state;
    assertTransition(previous, state);
    this.state = state;
    this.stateChange.notify();
    this.emit('state', state, previous);
  }
}
