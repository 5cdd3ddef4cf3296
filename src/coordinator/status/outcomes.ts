// Measures what follows a move, a switch or a rescaling, in the terms of its prediction.
// It waits until the topology runs again and has caught up, since the pause and its backlog are not the lasting effect.
import { callShare, threadShare } from '../../model/task.js';
import { sum } from '../../platform/collections.js';
import type { Histogram } from '../../platform/metrics/histogram.js';
import type { Effect } from '../../protocol/decision.js';
import type { TaskActivity } from '../../protocol/reports.js';
import type { TimelineEvent } from '../../protocol/status.js';
import type { Member } from '../membership/member.js';

/** The wait before measuring: `least` lets older reports pass, and `most` is for a topology that never catches up. */
const SETTLING_SECONDS = { least: 3, most: 30 };
/** Measuring goes on beyond `least` only while some effect has seen no tuple. */
const MEASURING_SECONDS = { least: 5, most: 60 };

export interface OutcomeHost {
  members(): readonly Member[];
  isRunning(): boolean;
  /** The longest time between two checkpoints of a region. */
  checkpointMs: number;
  /** For the whole run. */
  latencyOf(sink: string): Histogram;
  onMeasured(event: TimelineEvent): void;
}

/** Measures one effect. It is called once a second, and gives the figure so far, or null if no tuple has come. */
type Probe = () => number | null;

interface Pending {
  event: TimelineEvent;
  effects: Effect[];
  seconds: number;
  probes?: Probe[];
  measured: (number | null)[];
}

export class Outcomes {
  private readonly pending = new Set<Pending>();

  constructor(private readonly host: OutcomeHost) {}

  /** A decision about the same thing ends the measurement of an earlier one. */
  follow(event: TimelineEvent): void {
    const effects = event.decision?.effects ?? [];
    const isRevised = ({ metric, subject }: Effect): boolean =>
      effects.some((effect) => effect.metric === metric && effect.subject === subject);
    for (const earlier of this.pending) if (earlier.effects.some(isRevised)) this.finish(earlier);
    if (effects.length > 0) this.pending.add({ event, effects, seconds: 0, measured: [] });
  }

  /** Call this once a second. */
  observe(): void {
    for (const each of this.pending) {
      const seconds = ++each.seconds;
      if (each.probes) {
        each.measured = each.probes.map((probe) => probe());
        if (seconds >= MEASURING_SECONDS[each.measured.includes(null) ? 'most' : 'least']) this.finish(each);
      } else if (seconds >= SETTLING_SECONDS[this.hasCaughtUp() ? 'least' : 'most']) {
        [each.probes, each.seconds] = [each.effects.map((effect) => this.probeOf(effect)), 0];
      }
    }
  }

  /** Ends every measurement with what it has. */
  close(): void {
    for (const each of this.pending) this.finish(each);
  }

  /** A buffer's records wait for the next checkpoint, so that much backlog is usual. */
  private hasCaughtUp(): boolean {
    const { host } = this;
    const members = host.members();
    const waiting = sum(
      members,
      ({ work, tasks }) => sum(work?.logs ?? [], (log) => log.backlog) + sum(tasks, (task) => task.queued),
    );
    const rate = Math.max(0, ...members.flatMap(({ tasks }) => tasks.map(({ inputRate }) => inputRate)));
    return host.isRunning() && waiting <= (rate * host.checkpointMs) / 1_000;
  }

  private finish(pending: Pending): void {
    const { event, effects, measured } = pending;
    this.pending.delete(pending);
    event.decision = {
      ...event.decision!,
      effects: effects.map((effect, i) => ({ ...effect, measured: measured[i] ?? null })),
    };
    this.host.onMeasured(event);
  }

  private probeOf({ metric, subject }: Effect): Probe {
    const { host } = this;
    if (metric === 'latency') {
      const before = host.latencyOf(subject).toData();
      return () => host.latencyOf(subject).add(before, -1).quantile(0.5);
    }
    let [total, weight] = [0, 0];
    return () => {
      const isOwn = (task: string): boolean => task === subject || task.startsWith(`${subject}#`);
      const byNode = host
        .members()
        .map(({ work }) => [...(work?.activity ?? [])].flatMap(([id, task]) => (isOwn(id) ? task : [])));
      const tasks = byNode.flat();
      const rate = sum(tasks, ({ inputRate }) => inputRate);
      if (metric === 'load') total += rate > 0 ? loadOf(byNode) : 0;
      else if (metric === 'serviceTime') total += sum(tasks, (task) => task.inputRate * task.serviceMs);
      else total += sum(tasks, (task) => task.outputRate * task.outputBytes);
      weight += metric === 'load' ? Number(total > 0) : rate;
      return weight > 0 ? total / weight : null;
    };
  }
}

/** The load of a unit's busiest instance or main thread, as the scaler predicts it. */
function loadOf(byNode: TaskActivity[][]): number {
  const onThread = (tasks: TaskActivity[]): number =>
    sum(tasks, ({ inputRate, syncMs }) => threadShare(inputRate, { mainThreadMs: syncMs }));
  const ofCalls = (task: TaskActivity): number =>
    callShare(task.inputRate, { ...task, mainThreadMs: task.syncMs });
  return Math.max(...byNode.map(onThread), ...byNode.flat().map(ofCalls));
}
