// Offers loads to a running job, one at a time, and measures what becomes of each.
import { addAbortListener } from 'node:events';
import type { BrokerSettings } from '../../api/context.js';
import type { Graph } from '../../api/graph.js';
import { prefixFor } from '../../api/simulated.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import { deferred } from '../../platform/async.js';
import { pause, systemClock } from '../../platform/clock.js';
import { sum } from '../../platform/collections.js';
import { FreshetError } from '../../platform/errors.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { MqttSubscriber } from '../../transport/mqtt/subscriber.js';
import { backlogByStep, backlogInside, backlogOf, judge, type Snapshot, totalAt } from './backlog.js';
import { type Bottleneck, bottleneckOf, busiestOf } from './bottleneck.js';
import type { Generator } from './generator.js';
import { Latencies } from './latencies.js';
import { countDueBy, type Schedule } from './schedule.js';
import type { Load, Outcome } from './search.js';
import { timingTopic } from './wire.js';

const POLL_MS = 100;
/** Time for the generator to get its schedule. */
const START_MS = 20;
/** The backlog is judged once the steps have filled: after this long, plus the time that they last took to empty. */
const LEAD_IN_MS = 300;
/** Messages count as lost once none has arrived for this long, and nothing else is left to do. */
const LOST_AFTER_MS = 2_000;
/** Time for the last timings to arrive. */
const LAST_TIMINGS_MS = 200;
const ADAPTATIONS = ['move', 'rescale', 'switch'];

export interface Trial extends Outcome {
  latency: ReturnType<Latencies['summarise']>;
  /** What the engine changed during the trial. */
  changes: string[];
  bottleneck: Bottleneck;
}

export interface TrialsOptions {
  topology: Graph;
  /** The sources that the generator feeds. */
  sources: readonly string[];
  coordinator: Coordinator;
  generator: Generator;
  /** Aborting this makes the methods reject with its reason. */
  signal: AbortSignal;
}

export class Trials {
  /** How long the steps took to empty after the last load that they sustained. */
  drainMs = 0;
  private latencies = new Latencies(Infinity);
  private lost = 0;
  /** By step: how many messages had been sent when it last had no backlog. */
  private readonly sentWhenEmpty = new Map<string, number>();
  /** The counts when the steps were last empty. */
  private drained: { nodes: Snapshot['nodes']; sent: number } = { nodes: new Map(), sent: 0 };
  private subscriber: MqttSubscriber | undefined;
  private readonly aborted = deferred<never>();

  constructor(private readonly options: TrialsOptions) {
    const { signal } = options;
    this.aborted.promise.catch(() => {});
    addAbortListener(signal, () => this.aborted.reject(signal.reason));
  }

  /** Subscribes to the timings, and sends one message, which shows how long the steps take. */
  async open(broker: BrokerSettings): Promise<void> {
    const subscribed = deferred();
    this.subscriber = new MqttSubscriber(broker, {
      clientId: randomClientId(broker),
      filters: [prefixFor(true) + timingTopic(this.options.topology.name, '+', '+')],
      log() {},
      onFatal: (message) => subscribed.reject(new FreshetError(message)),
      onSubscribed: (isSubscribed) => isSubscribed && subscribed.resolve(),
      onSession: (session) => (message) => {
        if (message.packetId) session.acknowledge([message.packetId]);
        this.onTimings(message.topic, message.payload);
      },
    });
    const { generator } = this.options;
    await this.unlessAborted(Promise.all([subscribed.promise, generator.ready]));
    generator.start({ start: systemClock.now(), rate: 1, count: 1 });
    while (generator.totals.sent === 0) await this.wait(START_MS);
    this.drainMs = await this.drain();
  }

  async offer({ rate, ms, maxBacklogMs }: Load): Promise<Trial> {
    const { topology, generator, coordinator } = this.options;
    const leadInMs = LEAD_IN_MS + Math.min(this.drainMs, 2 * ms);
    const start = systemClock.now() + START_MS;
    const schedule = { start, rate, count: Infinity };
    const [sentBefore, lostBefore] = [generator.totals.sent, this.lost];
    this.latencies = new Latencies(start);
    generator.start(schedule);

    const all: Snapshot[] = [];
    const maxBacklog = 2 + (rate * (maxBacklogMs + this.drainMs)) / 1_000;
    const isHopeless = (): boolean => all.length > 2 && all.slice(-2).every((s) => backlogOf(s) > maxBacklog);
    while (all.length < 3 || (systemClock.now() < start + leadInMs + ms && !isHopeless())) {
      await this.wait(POLL_MS);
      all.push(await this.snapshot(schedule, sentBefore));
    }
    const drainMs = await this.drain();
    await this.wait(LAST_TIMINGS_MS);

    const afterLeadIn = all.filter(({ at }) => at >= start + leadInMs);
    const judged = afterLeadIn.length > 2 ? afterLeadIn : all;
    const verdict = judge(
      rate,
      judged.map((snapshot) => ({ at: snapshot.at, backlog: backlogOf(snapshot) })),
    );
    const lost = this.lost - lostBefore;
    const sustained = verdict.sustained && !isHopeless() && lost === 0;
    if (sustained) this.drainMs = drainMs;
    const changes = coordinator
      .status()
      .events.flatMap(({ time, kind, message }) =>
        time >= start && ADAPTATIONS.includes(kind) ? message : [],
      );
    return {
      rate,
      sustained,
      throughput: verdict.throughput,
      adapted: changes.length > 0,
      changes,
      latency: this.latencies.summarise(),
      bottleneck: sustained ? busiestOf(judged) : bottleneckOf(topology, judged, lost),
    };
  }

  async close(): Promise<void> {
    await this.subscriber?.close();
  }

  /** Stops the generator, and waits until no input is left anywhere. Returns how long that took. */
  private async drain(): Promise<number> {
    const { generator, signal } = this.options;
    const since = systemClock.now();
    await this.unlessAborted(generator.stop(signal));
    for (let [lastUnlogged, changedAt] = [Infinity, since]; ; await this.wait(POLL_MS / 2)) {
      const snapshot = await this.snapshot();
      const { at, unlogged, nodes } = snapshot;
      if (unlogged !== lastUnlogged) [lastUnlogged, changedAt] = [unlogged, at];
      if (backlogInside(snapshot) > 0) continue;
      this.drained = { nodes, sent: generator.totals.sent };
      if (unlogged === 0) return at - since;
      if (at - changedAt < LOST_AFTER_MS) continue;
      this.lost += this.unloggedIn(nodes);
      return changedAt - since;
    }
  }

  private unloggedIn(nodes: Snapshot['nodes']): number {
    const { generator, sources } = this.options;
    const logged = sum(sources, (source) => totalAt(nodes, source, 'received'));
    return Math.max(0, generator.totals.published - logged - this.lost);
  }

  private async snapshot(schedule?: Schedule, sentBefore = 0): Promise<Snapshot> {
    const { topology, generator } = this.options;
    const nodes = await this.unlessAborted(this.readMeters());
    const { sent, published, heldMs } = generator.totals;
    const at = systemClock.now();
    const steps = backlogByStep(
      topology,
      nodes,
      (step) => totalAt(this.drained.nodes, step, 'received') / this.drained.sent,
      (step) => sent - (this.sentWhenEmpty.get(step) ?? 0),
    );
    for (const [step, { total }] of steps) if (total === 0) this.sentWhenEmpty.set(step, sent);
    return {
      at,
      unsent: schedule ? Math.max(0, countDueBy(schedule, at) - (sent - sentBefore)) : 0,
      unlogged: (this.unloggedIn(nodes) * sent) / published || 0,
      heldMs,
      steps,
      nodes,
    };
  }

  private async readMeters(): Promise<Snapshot['nodes']> {
    const members = this.options.coordinator.membership.all.filter(({ isPresent }) => isPresent);
    const readings = members.map(
      async ({ id, session }) => [id, await session!.connection.call('readMeters', null)] as const,
    );
    const nodes = await Promise.all(readings).catch(() => undefined);
    // A node that has started again has lost its counts, and a recovery counts tuples twice.
    const loss = this.options.coordinator.timeline.events.findLast(
      ({ kind, message }) => kind === 'node' && message.includes(' is down'),
    );
    if (nodes && !loss) return new Map(nodes);
    throw new FreshetError(`the benchmark cannot go on, since ${loss?.message ?? 'a node has left'}`);
  }

  private onTimings(topic: string, payload: Uint8Array): void {
    const { sources, coordinator } = this.options;
    const [step, node] = topic.split('/').slice(-2) as [string, string];
    const offset = coordinator.membership.all.find(({ id }) => id === node)?.report?.clock?.offset ?? 0;
    const times = new Float64Array(Uint8Array.from(payload).buffer);
    const isSource = sources.includes(step);
    for (let i = 0; i < times.length; i += 2) {
      if (isSource) this.latencies.addMessage(times[i]!, times[i + 1]! + offset);
      else this.latencies.addResult(step, times[i]!, times[i + 1]! + offset);
    }
  }

  private async wait(ms: number): Promise<void> {
    await pause(systemClock, ms, this.options.signal);
    this.options.signal.throwIfAborted();
  }

  private unlessAborted<T>(work: Promise<T>): Promise<T> {
    return Promise.race([this.aborted.promise, work]);
  }
}
