import { join } from 'node:path';
import { Meter } from '../platform/metrics/meter.js';
import { ensure } from '../platform/collections.js';
import { Throttle } from '../platform/throttle.js';
import type { JobSpec } from '../protocol/membership.js';
import { unwrapKey } from '../protocol/secrets.js';
import { TableFiles } from '../state/table-files.js';
import { unloadBundle } from '../api/bundle.js';
import type { StepContext } from '../api/context.js';
import type { Unit } from '../api/execution-graph.js';
import type { Topology } from '../api/graph.js';
import { dataDirFor, prefixFor } from '../api/simulated.js';
import type { WorkerContext } from './context.js';
import type { LetterOutbox } from './dead-letters/outbox.js';
import { RejectionReporter } from './dead-letters/rejections.js';
import { JobLogs } from './logs/job-logs.js';
import type { Selector } from './selection/live-selector.js';
import type { JobTaps } from './taps/job-taps.js';

const WARNING_WINDOW_MS = 30_000;
const WARNINGS_FOR_A_STEP = 10;
/** Logs can be trimmed only while state can be written, so tables may use more of the disk's headroom than logs. */
const TABLE_RESTRAINT = 0.25;
const MAX_OPEN_TABLES = 2_048;

/** One loaded version of a job: its topology, and what its sources and tasks share from one epoch to the next. */
export class LoadedJob {
  readonly startedAt: number;
  readonly logs: JobLogs;
  /** By task id. */
  readonly meters = new Map<string, Meter>();
  readonly rejections: RejectionReporter;
  readonly selector: Selector;
  readonly tableFiles: TableFiles;
  private readonly sealKey: Uint8Array;
  private readonly warnings: { sameText: Throttle; sameStep: Throttle };

  constructor(
    private readonly context: WorkerContext,
    readonly job: JobSpec,
    readonly topology: Topology,
    outbox: LetterOutbox,
    readonly taps: JobTaps,
  ) {
    const { platform, clock } = context;
    this.startedAt = clock.now();
    this.sealKey = unwrapKey(context.clusterKey, job.wrappedSealKey);
    this.warnings = {
      sameText: new Throttle(clock, 1, WARNING_WINDOW_MS),
      sameStep: new Throttle(clock, WARNINGS_FOR_A_STEP, WARNING_WINDOW_MS),
    };
    this.logs = new JobLogs(context, this, outbox);
    this.rejections = new RejectionReporter(context, job, topology.name);
    const tables = join(context.folder, 'tables', context.node);
    this.tableFiles = new TableFiles(
      () => platform.openFolder(tables, TABLE_RESTRAINT, MAX_OPEN_TABLES),
      clock,
    );
    this.selector = platform.select(context, job, this.logs.open);
  }

  meterOf(task: string): Meter {
    return ensure(this.meters, task, () => new Meter());
  }

  warn(step: string, text: string): void {
    const message = `${step}: ${text}`;
    if (this.warnings.sameText.admits(message) && this.warnings.sameStep.admits(step))
      this.context.coordinator.warn(message);
  }

  stepContext({ step, copyOn }: Omit<Unit, 'inputs'>, instance: number, signal: AbortSignal): StepContext {
    const { simulated } = this.job;
    const { node, dataDir, platform } = this.context;
    return {
      topology: this.topology.name,
      step,
      instance,
      node,
      onEach: copyOn !== undefined,
      simulated,
      replaying: false,
      topicPrefix: prefixFor(simulated),
      storeDir: join(dataDirFor(dataDir, simulated), 'stores'),
      broker: this.job.hasEmbeddedBroker ? { ...platform.broker, embedded: true } : platform.broker,
      sealKey: this.sealKey,
      signal,
      warn: (message) => this.warn(step, message),
    };
  }

  close(): Promise<void> {
    this.selector.close();
    this.tableFiles.close();
    return this.logs.keepOnly([]).finally(() => unloadBundle(this.job.bundle));
  }
}
