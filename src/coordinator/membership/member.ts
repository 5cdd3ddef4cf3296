import {
  DEFAULT_SETTINGS,
  type Hello,
  type JobReport,
  type NodeSettings,
} from '../../protocol/membership.js';
import { type NodeUse, useOf } from '../../protocol/node-use.js';
import type { NodeReport, TaskActivity } from '../../protocol/reports.js';
import type { NodeState, NodeStatus } from '../../protocol/status.js';
import type { Peer } from '../../transport/endpoint.js';
import { type NodeSpec, tagsOf } from './cluster.js';
import type { WorkerSession } from './worker-session.js';

/** Silence is measured coarsely, so less than this is no evidence of a fault. */
const MIN_SUSPECT_MS = 1_000;

/** A node as the coordinator knows it, across its sessions and restarts. */
export class Member {
  readonly id: string;
  tags: string[];
  hello: Hello | undefined;
  /** From its hello or, until then, from that of another node on its machine. */
  device: Pick<Hello, 'deviceType' | 'machine'> | undefined;
  /** The time since it was woken. Undefined once it can take tasks, or has failed to start. */
  wakingMs: number | undefined;
  /** The node's latest process. */
  peer: Peer | undefined;
  session: WorkerSession | undefined;
  /** How this job has brought the node down while other jobs shared it, if it has. */
  disruption: string | undefined;
  /** From the latest heartbeats. */
  report: NodeReport | undefined;
  work: JobReport | undefined;
  otherJobs: NodeUse | undefined;
  /** Starts the process of a dormant node. */
  private start: (() => void) | undefined;

  constructor(
    readonly spec: NodeSpec,
    /** Named in the cluster's configuration, as opposed to having joined an open cluster. */
    readonly listed: boolean,
  ) {
    this.id = spec.id;
    this.tags = tagsOf(spec.id, spec.tags);
  }

  /** The cluster file overrides the node's own flags. */
  get settings(): NodeSettings {
    return { ...DEFAULT_SETTINGS, ...this.hello?.settings, ...this.spec.settings };
  }

  /** The node has a session, and has loaded the topology. */
  get isPresent(): boolean {
    return this.session?.heldParts !== undefined;
  }

  /** A local node that has no process, because no plan has needed it yet. */
  get isDormant(): boolean {
    return !!this.start;
  }

  /** A plan may use the node although it cannot take tasks yet. */
  get isOnCall(): boolean {
    return this.isDormant || this.wakingMs !== undefined;
  }

  /** Nothing need wait for the node to join. */
  get isAvailable(): boolean {
    return this.isPresent || this.isDormant;
  }

  get state(): NodeState {
    if (this.isDormant) return 'up';
    if (!this.session) return this.hello ? 'down' : 'starting';
    if (!this.isPresent) return 'starting';
    return this.session.silentMs > Math.max(MIN_SUSPECT_MS, this.settings.timeoutMs / 2) ? 'suspect' : 'up';
  }

  /** The latest activity of the tasks on this node. */
  get tasks(): TaskActivity[] {
    return [...(this.work?.activity.values() ?? [])];
  }

  /** The share of the time that those tasks, and the other jobs' tasks, keep the node's main thread busy. */
  get mainThreadShare(): number {
    return useOf(this.tasks).mainThread + (this.otherJobs?.mainThread ?? 0);
  }

  /** Call this in place of starting a local node's process. `start` is called once the node is needed. */
  makeDormant(start: () => void): void {
    this.start = start;
  }

  wake(): void {
    const { start } = this;
    if (!start) return;
    [this.start, this.wakingMs] = [undefined, 0];
    start();
  }

  onHello(hello: Hello, peer: Peer): void {
    this.device = this.hello = hello;
    this.tags = tagsOf(this.id, this.spec.tags, hello.tags);
    this.peer = { ...peer, compress: this.settings.compress };
  }

  status(): NodeStatus {
    const { id, state, tags, hello, spec } = this;
    const report = this.session && this.report;
    return {
      id,
      pid: hello?.pid ?? null,
      state,
      tags,
      remote: spec.remote,
      deviceType: this.device?.deviceType ?? null,
      cpu: report?.cpu ?? null,
      ram: report?.ram ?? null,
      rssBytes: report?.rssBytes ?? null,
      overloaded: report?.overloaded ?? false,
      clock: report?.clock ?? null,
      refused: this.report?.refused ?? 0,
    };
  }
}
