import { EventEmitter } from 'node:events';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { Execution, FinalReport } from './execution.js';
import { assertTransition, type JobState } from './state.js';
import { type JobVersion, rollbackVersion } from './version.js';

interface JobEvents {
  state: [state: JobState, previous: JobState];
  /** The current execution is about to stop, for good or to make way for another version. */
  draining: [];
}

export interface JobOptions {
  createExecution(version: JobVersion, isRedeployment: boolean): Execution;
  /** Resolves to the version that should replace `current`, or to `undefined` once `signal` aborts. */
  nextVersion?(current: JobVersion, signal: AbortSignal): Promise<JobVersion | undefined>;
  log: Logger;
}

export interface JobResult extends FinalReport {
  /** Whether any version became ready. */
  hasRun: boolean;
  /** Present if the job has failed. */
  error?: unknown;
}

/** Why an execution ends. */
type EndCause =
  { kind: 'stop' } | { kind: 'replace'; version: JobVersion } | { kind: 'failure'; error: unknown };

/** The life of one topology across its versions, of which one executes at a time. `state.ts` has the states. */
export class Job extends EventEmitter<JobEvents> {
  state: JobState = 'stopped';
  execution: Execution;
  /** The version to go back to if a newer one fails to deploy. */
  private lastReady: JobVersion | undefined;
  private readonly stopRequest = new AbortController();

  constructor(
    version: JobVersion,
    private readonly options: JobOptions,
  ) {
    super();
    this.execution = options.createExecution(version, false);
  }

  /** Resolves once the job has stopped or failed. */
  async run(): Promise<JobResult> {
    this.enter('deploying');
    for (;;) {
      const cause = await this.execute();
      this.emit('draining');
      const isRollback = cause.kind === 'failure' && this.state === 'deploying';
      const successor = cause.kind === 'replace' ? cause.version : isRollback ? this.lastReady : undefined;
      const report = await this.execution.stop({ drain: cause.kind !== 'failure', successor });
      if (!this.stopRequest.signal.aborted && this.redeploy(cause)) continue;

      this.enter(cause.kind === 'failure' ? 'failed' : 'stopped');
      return { ...report, hasRun: !!this.lastReady, ...(cause.kind === 'failure' && { error: cause.error }) };
    }
  }

  /** Asks the job to drain and stop. */
  stop(): void {
    this.stopRequest.abort();
  }

  /** Starts the current execution, and resolves when there is a cause to end it. */
  private async execute(): Promise<EndCause> {
    const { execution, stopRequest } = this;
    const ended = new AbortController();
    const { signal } = ended;
    try {
      return await new Promise<EndCause>((end) => {
        const fail = (error: unknown): void => end({ kind: 'failure', error });
        if (stopRequest.signal.aborted) end({ kind: 'stop' });
        stopRequest.signal.addEventListener('abort', () => end({ kind: 'stop' }), { signal });
        this.options
          .nextVersion?.(execution.version, signal)
          .then((version) => version && end({ kind: 'replace', version }), fail);
        execution.coordinator.failure.catch(fail);
        execution
          .start()
          .then(() => signal.aborted || this.onReady(signal))
          .catch(fail);
      });
    } finally {
      ended.abort();
    }
  }

  private onReady(ended: AbortSignal): void {
    this.lastReady = this.execution.version;
    this.enter('running');
    this.execution.watchConfig(async (changeNodes) => {
      this.enter('rescaling');
      await changeNodes().finally(() => ended.aborted || this.enter('running'));
    });
  }

  /** Prepares the execution that follows the one that has ended. Returns false if none follows. */
  private redeploy(cause: EndCause): boolean {
    const { options, lastReady } = this;
    if (cause.kind === 'replace') {
      options.log('info', `${cause.version.source} has changed: deploying it again`);
      this.enter('deploying');
      this.execution = options.createExecution(cause.version, true);
      return true;
    }
    if (cause.kind === 'failure' && this.state === 'deploying' && lastReady) {
      options.log('error', `${messageOf(cause.error)}; going back to the version before`);
      this.enter('recovering');
      this.execution = options.createExecution(rollbackVersion(lastReady, this.execution.version), true);
      return true;
    }
    return false;
  }

  private enter(state: JobState): void {
    const previous = this.state;
    assertTransition(previous, state);
    this.state = state;
    this.emit('state', state, previous);
  }
}
