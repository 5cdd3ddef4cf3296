import { join } from 'node:path';
import { Meter } from '../platform/metrics/meter.js';
import type { Clock } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { randomName } from '../platform/random.js';
import { Throttle } from '../platform/throttle.js';
import type {
  CoordinatorApi,
  Assignment,
  FormerLogs,
  Job,
  LogName,
  NodeSettings,
} from '../protocol/membership.js';
import { TableFiles } from '../state/table-files.js';
import { Log } from '../log/log.js';
import type { Sending, StepContext } from '../api/context.js';
import { type BufferStep, mainSourceOf, type SourceStep, type Topology } from '../api/graph.js';
import { NO_KEY } from '../api/keys.js';
import { stepOf, taskId } from '../api/execution-graph.js';
import { contentOf, type Letter } from '../api/letter.js';
import { dataDirFor, prefixFor } from '../api/simulated.js';
import type { RpcConnection } from '../transport/rpc.js';
import type { Endpoint } from '../transport/endpoint.js';
import { FirstExceptions } from './exceptions.js';
import type { LetterOutbox } from './letter-outbox.js';
import { BufferLog } from './logs/buffer-log.js';
import { runSource } from './logs/source-runner.js';
import { firstNameIn, Shelf } from './logs/shelf.js';
import { SourceLog } from './logs/source-log.js';
import type { LogHost, StepLog } from './logs/step-log.js';
import type { NodePlatform } from './platform.js';
import { Rejections } from './rejections.js';
import type { Selector } from './selector.js';

const WARNING_WINDOW_MS = 30_000;
const LEAST_HANG_MS = 20_000;
const TIMEOUTS_A_HANG = 4;
const WARNINGS_FOR_A_STEP = 10;
/** Logs can be trimmed only while state can be written, so tables may use more of the disk's headroom than logs. */
const TABLE_RESTRAINT = 0.25;
const MAX_OPEN_TABLES = 2_048;

type Unit = Assignment['logs'][number];

interface Intake {
  /** Aborted while the source is closed. */
  readonly life: AbortController;
  readonly stopped: Promise<void>;
  restart(): void;
}

/** The way to the user, whether or not a coordinator is there to pass things on. */
export interface Uplink extends Pick<CoordinatorApi, 'notice' | 'rejected' | 'fault'> {
  /** Something has changed that should not wait for the next heartbeat. */
  reportSoon(): void;
  settings(): NodeSettings;
  /** The coordinator whose job runs here, while there is one. */
  coordinator(): RpcConnection<CoordinatorApi> | undefined;
}

export interface WorkerContext {
  readonly node: string;
  readonly platform: NodePlatform;
  readonly endpoint: Endpoint;
  /** It tells the cluster's time. */
  readonly clock: Clock;
  readonly dataDir: string;
  /** Where this topology's logs are. */
  readonly folder: string;
  readonly uplink: Uplink;
}

/** One version of one topology on a node: its logs, and what its tasks share from one epoch to the next. */
export class Installation {
  readonly node: string;
  readonly platform: NodePlatform;
  readonly endpoint: Endpoint;
  readonly clock: Clock;
  readonly startedAt: number;
  readonly logs = new Map<string, StepLog>();
  readonly meters = new Map<string, Meter>();
  readonly rejections: Rejections;
  readonly selector: Selector;
  readonly tableFiles: TableFiles;
  private readonly shelf: Shelf;
  private readonly intakes = new Map<string, Intake>();
  private readonly topicPrefix: string;
  private readonly warnings: { sameText: Throttle; sameStep: Throttle };

  constructor(
    private readonly premises: WorkerContext,
    readonly job: Job,
    readonly topology: Topology,
    private readonly sealKey: Uint8Array,
    readonly outbox: LetterOutbox,
  ) {
    const { platform, clock, uplink, dataDir } = premises;
    ({ node: this.node, platform: this.platform, endpoint: this.endpoint, clock: this.clock } = premises);
    this.startedAt = clock.now();
    this.shelf = new Shelf(platform, premises.folder);
    this.topicPrefix = prefixFor(job.simulated);
    this.warnings = {
      sameText: new Throttle(clock, 1, WARNING_WINDOW_MS),
      sameStep: new Throttle(clock, WARNINGS_FOR_A_STEP, WARNING_WINDOW_MS),
    };
    const rejectedTopic = `${this.topicPrefix}freshet/${topology.name}/rejected`;
    this.rejections = new Rejections(
      rejectedTopic,
      clock,
      platform.publisher,
      new FirstExceptions(job.bundle),
      (sample) => uplink.rejected(sample),
      (message) => uplink.notice({ kind: 'warning', message }),
    );
    const tables = join(premises.folder, 'tables', this.node);
    this.tableFiles = new TableFiles(
      () => platform.openFolder(tables, TABLE_RESTRAINT, MAX_OPEN_TABLES),
      clock,
    );
    this.selector = platform.select({
      topology,
      job,
      dataDir,
      clock,
      resources: platform.resources,
      logs: this.logs,
      settings: () => uplink.settings(),
      notice: (notice) => uplink.notice(notice),
    });
  }

  meterOf(task: string): Meter {
    return ensure(this.meters, task, () => new Meter());
  }

  /** Until `signal` aborts, a step that keeps the thread for too long ends the process. */
  guardAgainstHangs(isVerdict: boolean, signal: AbortSignal): void {
    const limitMs = Math.max(LEAST_HANG_MS, TIMEOUTS_A_HANG * this.premises.uplink.settings().timeoutMs);
    this.platform.watchdog?.add({ limitMs, isVerdict }, signal);
  }

  warn(step: string, text: string): void {
    const message = `${step}: ${text}`;
    if (!this.warnings.sameText.admits(message) || !this.warnings.sameStep.admits(step)) return;
    this.premises.uplink.notice({ kind: 'warning', message });
  }

  contextFor({ step, copyOn }: Unit, instance: number, signal: AbortSignal): StepContext {
    const { simulated } = this.job;
    return {
      topology: this.topology.name,
      step,
      instance,
      node: this.node,
      onEach: copyOn !== undefined,
      simulated,
      replaying: false,
      topicPrefix: this.topicPrefix,
      storeDir: join(dataDirFor(this.premises.dataDir, simulated), 'stores'),
      broker: this.platform.broker,
      sealKey: this.sealKey,
      signal,
      warn: (message) => this.warn(step, message),
    };
  }

  /** Opens these logs and their sources, and closes any others. Their files stay. */
  async keepLogs(units: readonly Unit[], formerLogs?: FormerLogs): Promise<void> {
    for (const [id, log] of this.logs) {
      if (units.some((unit) => unit.id === id)) continue;
      await this.closeSource(id);
      this.intakes.delete(id);
      this.logs.delete(id);
      await log.close();
    }
    for (const unit of units) {
      if (this.logs.has(unit.id)) continue;
      const { was } = stepOf(this.topology, unit);
      if (was) await this.shelf.takeOver(unit as LogName, was);
      this.logs.set(unit.id, this.openLog(unit, formerLogs?.get(unit.id) ?? []));
    }
    this.reopenSources();
  }

  async closeSources(): Promise<void> {
    await Promise.all([...this.intakes.keys()].map((id) => this.closeSource(id)));
  }

  reopenSources(): void {
    for (const intake of this.intakes.values()) if (intake.life.signal.aborted) intake.restart();
  }

  close(): Promise<void> {
    this.selector.close();
    this.tableFiles.close();
    return this.keepLogs([]);
  }

  private async closeSource(id: string): Promise<void> {
    const intake = this.intakes.get(id);
    intake?.life.abort();
    await intake?.stopped;
  }

  /** No checkpoint covers what a source refuses, so its letter is stored by itself. */
  private rejectUnlogged(step: string, value: unknown, reason: string, sending?: Sending): Promise<void> {
    const time = Math.floor(this.clock.now());
    const letter: Letter = {
      time,
      step,
      ...contentOf(value, reason, 'unlogged'),
      key: NO_KEY,
      origin: { log: randomName(this.platform.random), position: 0, at: time },
      branch: 0,
      isSpread: false,
      task: { node: this.node, instance: 0, parallelism: 1, isHead: true },
      sending,
    };
    void this.rejections.announce(step, value, reason);
    return this.outbox.keep(letter, this.topology.maxDeadLetterBytes);
  }

  private openLog(unit: Unit, logIds: readonly string[]): StepLog {
    const { platform, topology, premises } = this;
    const step = stepOf(topology, unit) as SourceStep | BufferStep;
    const host: LogHost = {
      clock: this.clock,
      meter: this.meterOf(taskId(unit, 0)),
      limits: step.log,
      keepMs: step.kind === 'source' ? step.keepMs : undefined,
      syncMs: topology.syncMs,
      warn: (message) => this.warn(step.name, message),
      reject: (...rejection) => this.rejectUnlogged(step.name, ...rejection),
    };
    const folder = this.shelf.open(unit as LogName);
    const settings = { ...host, maxBytes: step.log.maxBytes, session: randomName(platform.random) };
    if (step.kind === 'buffer') return new BufferLog(Log.open(folder, settings), host);

    const log = new SourceLog(Log.open(folder, settings), host);
    const surroundings = {
      topicOverride: step === mainSourceOf(topology) ? this.job.topicOverride : undefined,
      sources: topology.steps
        .filter(({ kind }) => kind === 'source')
        .flatMap(({ name, was = [] }) => [name, ...was]),
      firstName: firstNameIn(folder) ?? step.name,
      formerLogIds: logIds.filter((id) => id !== log.log.id),
    };
    const restart = (): void => {
      const life = new AbortController();
      const stopped = runSource(step.source, log, {
        ...host,
        context: { ...this.contextFor(unit, 0, life.signal), ...surroundings },
        onStatusChange: () => premises.uplink.reportSoon(),
        onFault: (message) => premises.uplink.fault(`step "${step.name}": ${message}`),
      });
      this.intakes.set(unit.id, { life, stopped, restart });
    };
    restart();
    return log;
  }
}
