// Estimates of the links between nodes. Every message goes through the broker, so the network is usually a star.
import { ensure, sum } from '../../platform/collections.js';
import type { LinkEstimate as TrafficEstimate } from '../../transport/link-estimator.js';
import { type Chain, type LinkSpec, type Path, pathsFrom } from '../../transport/links.js';
import { RecentSamples } from './recent-samples.js';
import type { NodeModel } from './node-model.js';

/** A link's delay is the minimum over this many rounds of probes, since load and noise only add to it. */
const ROUNDS = 4;
const NOTICEABLE = { factor: 1.5, ms: 3 };
/** Between two local nodes, before anything is measured. */
const LOOPBACK_MS = 0.3;
/** Traffic shows a link's present bandwidth if it takes the first share of it. With the second, probes wait behind it. */
const USE = { telling: 0.1, congested: 0.5 };
/** A probe that is this late has met a queue. */
const QUEUED_MS = 20;

export interface Route extends Path {
  /** The physical links that limit the route, each in one direction. Routes that cross the same one share it. */
  limits: { name: string; mbps: number }[];
}

/** What a node has learnt from the frames that it sends to another. */
export interface Traffic extends TrafficEstimate {
  from: NodeModel;
  to: NodeModel;
}

export function differs(a: Path, b: Path): boolean {
  const [near, far] = [Math.min(a.delayMs, b.delayMs), Math.max(a.delayMs, b.delayMs)];
  const [narrow, wide] = [Math.min(a.mbps, b.mbps), Math.max(a.mbps, b.mbps)];
  return (far > near * NOTICEABLE.factor && far > near + NOTICEABLE.ms) || wide > narrow * NOTICEABLE.factor;
}

/** What is known of the way from one node to another, or from a node to the broker and back. */
export class LinkEstimate {
  readonly delays = new RecentSamples(ROUNDS);
  mbps: number | undefined;
  /** The traffic shows the bandwidth now, so it needs no probe. */
  isLearnt = false;
  /** The bandwidth is one that has held traffic back. */
  wasFull = false;
  /** How much later than usual the last probe came back. */
  queuedMs = 0;

  /** There have been enough rounds, and the latest agrees with the estimate. */
  get isSteady(): boolean {
    const { count, min, latest } = this.delays;
    return count === ROUNDS && !differs({ delayMs: min, mbps: 1 }, { delayMs: latest!, mbps: 1 });
  }
}

export class Network {
  private readonly estimates = new Map<string, LinkEstimate>();
  private readonly declared = new Map<string, Map<string, Chain>>();
  /** By pair of nodes whose path is congested: its delay without queueing, if that is known. */
  private congested = new Map<string, number | undefined>();
  private congestedNodes = new Set<string>();

  constructor(private links: readonly LinkSpec[] = []) {}

  get isShaped(): boolean {
    return this.links.length > 0;
  }

  /** The cluster file's links are imposed on local nodes, so they need no measuring. */
  declare(links: readonly LinkSpec[]): void {
    this.links = links;
    this.declared.clear();
  }

  /** Local nodes share one estimate of their link to the broker, so that a busy node does not look distant. */
  estimateOf(from: NodeModel, to: NodeModel): LinkEstimate {
    return ensure(this.estimates, keyOf(from, to), () => new LinkEstimate());
  }

  /** Takes in the nodes' latest reports of all their traffic. */
  learn(traffic: Traffic[]): void {
    const flowing = traffic.filter(({ sentMbps }) => sentMbps > 0);
    const full = flowing.filter(
      ({ saturated, sentMbps, mbps = Infinity }) => saturated || sentMbps > USE.congested * mbps,
    );
    this.congested = new Map(full.map(({ from, to, delayMs }) => [keyOf(from, to), delayMs]));
    this.congestedNodes = new Set(full.flatMap(({ from, to }) => [from.id, to.id]));

    const limited = new Map<LinkEstimate, Traffic[]>();
    for (const path of flowing) {
      const end = this.bottleneckOf(path);
      if (end) ensure(limited, this.estimateOf(end, end), () => []).push(path);
    }
    for (const link of this.estimates.values()) link.isLearnt = limited.has(link);
    for (const [link, paths] of limited) {
      // Each of the paths that share a link sees only its own part of it.
      link.mbps = Math.max(
        sum(paths, ({ sentMbps }) => sentMbps),
        ...paths.map(({ mbps }) => mbps!),
      );
      link.wasFull ||= paths.some((path) => full.includes(path));
    }
  }

  /** A probe from or to this node would measure a queue, and not a distance. */
  isCongested({ id }: NodeModel): boolean {
    return this.congestedNodes.has(id);
  }

  toBroker(node: NodeModel): Path {
    const { delays, mbps = Infinity } = this.estimateOf(node, node);
    // A node's probe to itself crosses the link twice. The slower direction dominates the bandwidth.
    const delayMs = (delays.count ? delays.min : LOOPBACK_MS) / 2;
    return { delayMs, mbps: Math.min(mbps, node.uplinkMbps ?? Infinity) };
  }

  between(from: NodeModel, to: NodeModel): Route {
    const [up, down, chain] = [this.toBroker(from), this.toBroker(to), this.chainOf(from, to)];
    const limits = [
      { name: `the uplink of node ${from.id}`, mbps: up.mbps },
      ...(chain?.hops ?? []).map((hop) => ({
        name: `the link from ${hop.from} to ${hop.to}`,
        mbps: hop.mbps,
      })),
      { name: `the downlink of node ${to.id}`, mbps: down.mbps },
    ].filter(({ mbps }) => mbps < Infinity);
    const key = keyOf(from, to);
    const probed = this.estimates.get(key)?.delays;
    const idleMs = probed?.count ? probed.min : up.delayMs + (chain?.delayMs ?? 0) + down.delayMs;
    return {
      delayMs: (chain ? undefined : this.congested.get(key)) ?? idleMs,
      mbps: Math.min(...limits.map(({ mbps }) => mbps)),
      limits,
    };
  }

  /** The cluster file's links, if they give exactly one way between every two of `nodes`, and nothing else limits it. */
  treeOf(nodes: readonly NodeModel[]): readonly LinkSpec[] | undefined {
    const reached = pathsFrom(nodes[0]!.id, this.links);
    const isTree = this.isShaped && reached.size === this.links.length;
    const isOnTree = (node: NodeModel, i: number): boolean =>
      (i === 0 || reached.has(node.id)) && this.toBroker(node).mbps === Infinity;
    return isTree && nodes.every(isOnTree) ? this.links : undefined;
  }

  /** The nodes share a machine and no link is shaped, so probes among them measure only how busy the machine is. */
  areAlike(nodes: readonly NodeModel[]): boolean {
    return !this.isShaped && nodes.every(({ local }) => local);
  }

  /** The largest spread of recent probes on the paths among `nodes`. */
  jitterMs(nodes: readonly NodeModel[]): number {
    const keys = nodes.flatMap((from) => nodes.map((to) => keyOf(from, to)));
    return keys.reduce((most, key) => Math.max(most, this.estimates.get(key)?.delays.spread ?? 0), 0);
  }

  /** Whether the links to the broker explain the path between every two of `nodes`. */
  isStar(nodes: readonly NodeModel[]): boolean {
    const isExplained = (from: NodeModel, to: NodeModel): boolean =>
      !differs({ ...this.between(from, to), mbps: 1 }, { ...this.throughBroker(from, to), mbps: 1 });
    return !this.isShaped && nodes.every((from, i) => nodes.slice(0, i).every((to) => isExplained(from, to)));
  }

  private throughBroker(from: NodeModel, to: NodeModel): Path {
    const [up, down] = [this.toBroker(from), this.toBroker(to)];
    return { delayMs: up.delayMs + down.delayMs, mbps: Math.min(up.mbps, down.mbps) };
  }

  private chainOf(from: NodeModel, to: NodeModel): Chain | undefined {
    return ensure(this.declared, from.id, () => pathsFrom(from.id, this.links)).get(to.id);
  }

  /** The end of a path whose link to the broker sets the bandwidth that was learnt, if that is up to date. */
  private bottleneckOf({ from, to, mbps, sentMbps, saturated }: Traffic): NodeModel | undefined {
    const isDeclared = (this.chainOf(from, to)?.mbps ?? Infinity) < Infinity;
    if (mbps === undefined || isDeclared) return undefined;
    // Among local nodes, a limit that holds nothing back is only the speed of the machine.
    const isTelling = !(from.local && to.local) && sentMbps > USE.telling * mbps && sentMbps < mbps;
    if (!saturated && !isTelling) return undefined;
    if (from.local !== to.local) return from.local ? to : from;
    const [up, down] = [this.estimateOf(from, from), this.estimateOf(to, to)];
    if (saturated && Math.abs(up.queuedMs - down.queuedMs) > QUEUED_MS)
      return up.queuedMs > down.queuedMs ? from : to;
    return this.toBroker(to).mbps < this.toBroker(from).mbps ? to : from;
  }
}

function keyOf(from: NodeModel, to: NodeModel): string {
  if (from.id === to.id) return from.local ? '' : from.id;
  return from.id < to.id ? `${from.id} ${to.id}` : `${to.id} ${from.id}`;
}
