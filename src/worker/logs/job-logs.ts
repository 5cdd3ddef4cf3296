import { randomName } from '../../platform/random.js';
import type { Assignment, FormerLogs, LogName, LogWithOffsets } from '../../protocol/membership.js';
import type { CheckpointStore } from '../../stores/checkpoints/store.js';
import { Log } from '../../log/log.js';
import { stepNameOf, stepOf, taskId } from '../../api/execution-graph.js';
import { type BufferStep, mainSourceOf, type SourceStep } from '../../api/graph.js';
import type { Offset } from '../../api/snapshot.js';
import type { WorkerContext } from '../context.js';
import type { LetterOutbox } from '../dead-letters/outbox.js';
import type { LoadedJob } from '../loaded-job.js';
import { BufferLog } from './buffer-log.js';
import { firstNameIn, LogDirectory } from './log-directory.js';
import { SourceLog } from './source-log.js';
import { runSource } from './source-runner.js';
import type { LogHost, StepLog } from './step-log.js';

type LogUnit = Assignment['logs'][number];

interface RunningSource {
  /** Aborted while the source is stopped. */
  readonly life: AbortController;
  readonly stopped: Promise<void>;
  restart(): void;
}

/** The open logs of a job's sources and buffers on this node, and the sources that fill them. */
export class JobLogs {
  /** By unit id, as is `sources`. */
  readonly open = new Map<string, StepLog>();
  private readonly sources = new Map<string, RunningSource>();
  private readonly directory: LogDirectory;

  constructor(
    private readonly context: WorkerContext,
    private readonly version: LoadedJob,
    private readonly outbox: LetterOutbox,
  ) {
    this.directory = new LogDirectory(context);
  }

  /** Opens these logs and starts their sources. Any others are closed, and their files stay. */
  async keepOnly(units: readonly LogUnit[], formerLogs?: FormerLogs): Promise<void> {
    for (const [id, log] of this.open) {
      if (units.some((unit) => unit.id === id)) continue;
      await this.stopSource(id);
      this.sources.delete(id);
      this.open.delete(id);
      await log.close();
    }
    for (const unit of units) {
      if (this.open.has(unit.id)) continue;
      const { was = [] } = stepOf(this.version.topology, unit);
      const logIds = formerLogs?.get(unit.id) ?? [];
      await this.directory.takeOver(unit as LogName, was, logIds[0]);
      this.open.set(unit.id, this.openLog(unit, logIds));
    }
    this.restartSources();
  }

  async stopSources(exceptSteps: readonly string[] = []): Promise<void> {
    const ids = [...this.sources.keys()].filter((id) => !exceptSteps.includes(stepNameOf(id)));
    await Promise.all(ids.map((id) => this.stopSource(id)));
  }

  restartSources(): void {
    for (const source of this.sources.values()) if (source.life.signal.aborted) source.restart();
  }

  private async stopSource(id: string): Promise<void> {
    const source = this.sources.get(id);
    source?.life.abort();
    await source?.stopped;
  }

  private openLog(unit: LogUnit, logIds: readonly string[]): StepLog {
    const { version } = this;
    const { topology } = version;
    const { platform, clock, coordinator } = this.context;
    const step = stepOf(topology, unit) as SourceStep | BufferStep;
    const host: LogHost = {
      clock,
      meter: version.meterOf(taskId(unit, 0)),
      limits: step.log,
      keepMs: step.kind === 'source' ? step.keepMs : undefined,
      syncMs: topology.syncMs,
      warn: (message) => version.warn(step.name, message),
      reject: (value, reason, sending) => {
        void version.rejections.report(step.name, value, reason);
        return this.outbox.addUnlogged(
          { step: step.name, value, reason, sending },
          topology.maxDeadLetterBytes,
        );
      },
    };
    const folder = this.directory.open(unit as LogName);
    const settings = { ...host, maxBytes: step.log.maxBytes, session: randomName(platform.random) };
    if (step.kind === 'buffer') return new BufferLog(Log.open(folder, settings), host);

    const log = new SourceLog(Log.open(folder, settings), host);
    const sourceContext = {
      topicOverride: step === mainSourceOf(topology) ? version.job.topicOverride : undefined,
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
        context: { ...version.stepContext(unit, 0, life.signal), ...sourceContext },
        onStatusChange: coordinator.reportSoon,
        onFault: (message) => coordinator.fault(`step "${step.name}": ${message}`),
      });
      this.sources.set(unit.id, { life, stopped, restart });
    };
    restart();
    return log;
  }
}

/**
 * How many records would never be read if no step went on with this log. The offsets of the coordinator's
 * checkpoints and of the node's own both count. So does a live reader's position, since a standalone region that has
 * caught up is drained before it stops.
 */
export function countUnread(
  log: Pick<Log<unknown>, 'start' | 'end' | 'released' | 'positionOf'>,
  { log: { id, kind }, read, written }: LogWithOffsets,
  own: CheckpointStore['manifest'] | undefined,
  readerPosition = 0,
): number {
  const furthest = (offsets: (Offset | undefined)[]): number =>
    Math.max(log.start, ...offsets.map((offset) => log.positionOf(offset) ?? 0));
  // What follows a buffer's last checkpoint is still in the logs before it.
  const end =
    kind === 'source' ? log.end : Math.max(log.released, furthest([...written, own?.written.get(id)]));
  return Math.max(0, end - Math.max(readerPosition, furthest([...read, own?.read.get(id)])));
}
