// A run's placer, and the files through which a user steers it while it runs.
import { isDeepStrictEqual } from 'node:util';
import { checkTags, type NodeSpec } from '../../coordinator/cluster.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/member.js';
import { LivePlacer } from '../../coordinator/placement/live-placer.js';
import type { PlacerHost } from '../../coordinator/placement/placer.js';
import { LIVE_AGGREGATE } from '../../coordinator/placement/strategy.js';
import { PlannerThread } from '../../planner-service/thread.js';
import { pause, systemClock } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { hasLog } from '../../api/execution-graph.js';
import { type ClusterSetup, readClusterFile } from '../../server/cluster-file.js';
import { followFile } from './follow.js';
import type { LocalNodes } from './local-nodes.js';
import { readPlacementFile } from '../../server/placement-file.js';
import type { Setting } from './setting.js';

/** A region may be waiting for the answer. Most problems are solved in a few ms. */
const TIME_LIMIT_MS = 200;
const DRAIN = { pollMs: 50, mostMs: 30_000 };

export function placerFor({ flags, layout, pins }: Setting, host: PlacerHost): LivePlacer {
  const { algorithm, replan, rate } = flags;
  const solver = new PlannerThread({
    aggregate: LIVE_AGGREGATE,
    algorithm: algorithm === 'round-robin' ? undefined : algorithm,
    timeLimitMs: TIME_LIMIT_MS,
  });
  return new LivePlacer(host, { solver, algorithm, replan, pins, links: layout.links, expectedRate: rate });
}

export class Steering {
  private layout: ClusterSetup;

  constructor(
    private readonly setting: Setting,
    private readonly coordinator: Coordinator,
    private readonly placer: LivePlacer,
    private readonly nodes: LocalNodes,
    private readonly signal: AbortSignal,
  ) {
    this.layout = setting.layout;
  }

  follow(): void {
    const { setting, coordinator, placer, signal } = this;
    const { cluster, placement } = setting.flags;
    const warn = (error: unknown): void =>
      coordinator.timeline.add({ kind: 'warning', message: `${messageOf(error)}; the edit is ignored` });
    if (cluster !== undefined)
      void followFile(cluster, signal, () => this.adopt(readClusterFile(cluster)), warn);
    if (placement === undefined) return;
    let { pins } = setting;
    const repin = (): void => {
      const specs = [...coordinator.membership.members.values()].map(({ spec }) => spec);
      const edited = readPlacementFile(placement, setting.topology, specs);
      if (!isDeepStrictEqual(edited, pins)) placer.pin(edited);
      pins = edited;
    };
    void followFile(placement, signal, repin, warn);
  }

  private async adopt(layout: ClusterSetup): Promise<void> {
    const { coordinator, placer, nodes, layout: before } = this;
    const lacking = (specs: NodeSpec[], others: NodeSpec[]): NodeSpec[] =>
      specs.filter(({ id }) => !others.some((other) => other.id === id));
    const [added, removed] = [lacking(layout.nodes, before.nodes), lacking(before.nodes, layout.nodes)];
    this.check(layout, added, removed);
    this.layout = layout;

    // A node that is leaving keeps its links until it has gone.
    const isLeaving = (id: string): boolean => removed.some((spec) => spec.id === id);
    const lingering = before.links.filter(({ from, to }) => isLeaving(from) || isLeaving(to));
    const setLinks = (links: ClusterSetup['links']): void => {
      nodes.setLinks(links);
      placer.declareLinks(links);
    };
    if (!isDeepStrictEqual(layout.links, before.links)) {
      setLinks([...layout.links, ...lingering]);
      coordinator.timeline.add({ kind: 'node', message: 'the links of the cluster file have changed' });
    }
    const joining = added.map((spec) => nodes.add(coordinator.membership.enlist(spec)));
    await this.waitUntil(() => removed.length === 0 || joining.every(({ isPresent }) => isPresent));
    await Promise.all(removed.map(({ id }) => this.remove(coordinator.membership.members.get(id)!)));
    if (lingering.length > 0) setLinks(layout.links);
  }

  private check(layout: ClusterSetup, added: NodeSpec[], removed: NodeSpec[]): void {
    const { topology, cluster, flags } = this.setting;
    const { members } = this.coordinator.membership;
    const refuse = (why: string): never => {
      throw new FreshetError(`cluster file ${flags.cluster}: ${why}`);
    };
    const changed = layout.nodes.filter((spec) =>
      this.layout.nodes.some((old) => old.id === spec.id && !isDeepStrictEqual(old, spec)),
    );
    const [fixed] = [...changed, ...[...added, ...removed].filter(({ remote }) => remote)];
    if (fixed) refuse(`the change to node ${fixed.id} needs a new run`);
    for (const { id } of added) if (members.has(id)) refuse(`a node named "${id}" has already joined`);
    for (const { id } of removed) {
      const [log] = this.coordinator
        .status()
        .tasks.filter(({ kind, node }) => node === id && hasLog({ kind }));
      if (log) refuse(`node ${id} has the log of "${log.operator}", so removing it needs a new run`);
    }
    const staying = [...members.values()].filter(({ id }) => !removed.some((spec) => spec.id === id));
    if (removed.length > 0) checkTags(topology, [...staying, ...added], cluster.open);
  }

  /** Its tasks move first, at a final barrier, so that nothing is repeated. */
  private async remove(member: Member): Promise<void> {
    const endDrain = this.placer.drain(member.id);
    await this.waitUntil(() => {
      const { ready, tasks } = this.coordinator.status();
      return ready && !tasks.some(({ node }) => node === member.id);
    });
    if (this.signal.aborted) return;
    this.coordinator.membership.discharge(member, 'it has left the cluster file');
    await this.nodes.remove(member);
    endDrain();
  }

  private async waitUntil(holds: () => boolean): Promise<void> {
    for (let ms = 0; ms < DRAIN.mostMs && !this.signal.aborted && !holds(); ms += DRAIN.pollMs) {
      await pause(systemClock, DRAIN.pollMs, this.signal);
    }
  }
}
