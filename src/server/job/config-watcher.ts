import { stat } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { hasLog } from '../../api/execution-graph.js';
import { checkTags, type NodeSpec } from '../../coordinator/membership/cluster.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/membership/member.js';
import type { LivePlacer } from '../../coordinator/placement/live-placer.js';
import { pause, systemClock } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { LinkSpec } from '../../transport/links.js';
import { type ClusterSetup, readClusterFile } from '../cluster-file.js';
import type { LocalNodes } from '../nodes/local-nodes.js';
import { readPlacementFile } from '../placement-file.js';
import type { JobVersion } from './version.js';

const FILE_POLL_MS = 250;
const NODE_WAIT = { pollMs: 50, maxMs: 30_000 };

/** Runs `changeNodes` with the job in its `rescaling` state. */
export type Rescale = (changeNodes: () => Promise<void>) => Promise<void>;

const notIn = (specs: NodeSpec[], others: NodeSpec[]): NodeSpec[] =>
  specs.filter(({ id }) => !others.some((other) => other.id === id));

/** Applies edits to the cluster file and the placement file to a running execution. */
export class ConfigWatcher {
  private cluster: ClusterSetup;

  constructor(
    private readonly version: JobVersion,
    private readonly coordinator: Coordinator,
    private readonly placer: LivePlacer,
    private readonly nodes: LocalNodes,
    private readonly signal: AbortSignal,
  ) {
    this.cluster = version.cluster;
  }

  start(rescale: Rescale): void {
    const { clusterFile, placementFile } = this.version.config;
    if (clusterFile !== undefined)
      void this.watch(clusterFile, () => this.applyCluster(readClusterFile(clusterFile), rescale));
    if (placementFile !== undefined) void this.watch(placementFile, () => this.applyPlacement(placementFile));
  }

  /**
   * Calls `apply` after each edit, once the file has stopped changing. It also calls `apply` at the start, in
   * case the file was edited while the version was being deployed.
   */
  private async watch(path: string, apply: () => void | Promise<void>): Promise<void> {
    let [seen, applied]: (string | undefined)[] = [];
    while (!this.signal.aborted) {
      const stamp = await stat(path).then(
        ({ ino, size, ctimeMs }) => `${ino} ${size} ${ctimeMs}`,
        () => undefined,
      );
      if (stamp === seen && stamp !== applied && !this.signal.aborted) {
        applied = stamp;
        try {
          await apply();
        } catch (error) {
          this.coordinator.timeline.add({
            kind: 'warning',
            message: `${messageOf(error)}; the edit is ignored`,
          });
        }
      }
      seen = stamp;
      await pause(systemClock, FILE_POLL_MS, this.signal);
    }
  }

  private applyPlacement(path: string): void {
    const specs = this.coordinator.membership.all.map(({ spec }) => spec);
    const pins = readPlacementFile(path, this.version.topology, specs);
    if (!isDeepStrictEqual(pins, this.coordinator.pins)) this.placer.pin(pins);
    this.coordinator.pins = pins;
  }

  private async applyCluster(cluster: ClusterSetup, rescale: Rescale): Promise<void> {
    const { coordinator, cluster: before } = this;
    const [added, removed] = [notIn(cluster.nodes, before.nodes), notIn(before.nodes, cluster.nodes)];
    this.checkEdit(cluster, added, removed);
    this.cluster = cluster;

    // A node that is leaving keeps its links until it has gone.
    const isLeaving = (id: string): boolean => removed.some((spec) => spec.id === id);
    const lingering = before.links.filter(({ from, to }) => isLeaving(from) || isLeaving(to));
    if (!isDeepStrictEqual(cluster.links, before.links)) {
      this.setLinks([...cluster.links, ...lingering]);
      coordinator.timeline.add({ kind: 'node', message: 'the links of the cluster file have changed' });
    }
    if (added.length > 0 || removed.length > 0) await rescale(() => this.changeNodes(added, removed));
    if (lingering.length > 0) this.setLinks(cluster.links);
  }

  private checkEdit(cluster: ClusterSetup, added: NodeSpec[], removed: NodeSpec[]): void {
    const { version, coordinator } = this;
    const { members } = coordinator.membership;
    const refuse = (why: string): never => {
      throw new FreshetError(`cluster file ${version.config.clusterFile}: ${why}`);
    };
    const changed = cluster.nodes.filter((spec) =>
      this.cluster.nodes.some((old) => old.id === spec.id && !isDeepStrictEqual(old, spec)),
    );
    const [fixed] = [...changed, ...[...added, ...removed].filter(({ remote }) => remote)];
    if (fixed) refuse(`the change to node ${fixed.id} needs a new run`);
    for (const { id } of added) if (members.has(id)) refuse(`a node named "${id}" has already joined`);
    for (const { id } of removed) {
      const log = coordinator.status().tasks.find(({ kind, node }) => node === id && hasLog({ kind }));
      if (log) refuse(`node ${id} has the log of "${log.operator}", so removing it needs a new run`);
    }
    const staying = [...members.values()].filter(({ id }) => !removed.some((spec) => spec.id === id));
    if (removed.length > 0) checkTags(version.topology, [...staying, ...added], version.cluster.open);
  }

  private setLinks(links: LinkSpec[]): void {
    this.nodes.setLinks(links);
    this.placer.declareLinks(links);
  }

  /** New nodes join first, so that they can take the tasks of the nodes that leave. */
  private async changeNodes(added: NodeSpec[], removed: NodeSpec[]): Promise<void> {
    const { membership } = this.coordinator;
    const joining = added.map((spec) => membership.add(spec));
    await this.nodes.update(this.version.folder.name);
    await this.waitUntil(() => removed.length === 0 || joining.every(({ isPresent }) => isPresent));
    await Promise.all(removed.map(({ id }) => this.removeNode(membership.members.get(id)!)));
  }

  /** The node's tasks move away first, at a final barrier, so that no tuple is repeated. */
  private async removeNode(member: Member): Promise<void> {
    const endDrain = this.placer.drain(member.id);
    await this.waitUntil(() => {
      const { ready, tasks } = this.coordinator.status();
      return ready && !tasks.some(({ node }) => node === member.id);
    });
    if (this.signal.aborted) return;
    this.coordinator.membership.remove(member, 'it has left the cluster file');
    await this.nodes.update(this.version.folder.name);
    endDrain();
  }

  private async waitUntil(holds: () => boolean): Promise<void> {
    for (let ms = 0; ms < NODE_WAIT.maxMs && !this.signal.aborted && !holds(); ms += NODE_WAIT.pollMs) {
      await pause(systemClock, NODE_WAIT.pollMs, this.signal);
    }
  }
}
