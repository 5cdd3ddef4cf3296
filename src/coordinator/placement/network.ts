// Estimates of the links between nodes. Every message goes through the broker, so the network is usually a star.
import { ensure } from '../../platform/collections.js';
import { type LinkSpec, type Path, pathsFrom } from '../../transport/links.js';
import { RecentSamples } from './recent-samples.js';
import type { NodeModel } from './node-model.js';

/** A link's delay is the minimum over this many rounds of probes, since load and noise only add to it. */
const ROUNDS = 4;
const NOTICEABLE = { factor: 1.5, ms: 3 };
/** Between two local nodes, before anything is measured. */
const LOOPBACK_MS = 0.3;

export function differs(a: Path, b: Path): boolean {
  const [near, far] = [Math.min(a.delayMs, b.delayMs), Math.max(a.delayMs, b.delayMs)];
  const [narrow, wide] = [Math.min(a.mbps, b.mbps), Math.max(a.mbps, b.mbps)];
  return (far > near * NOTICEABLE.factor && far > near + NOTICEABLE.ms) || wide > narrow * NOTICEABLE.factor;
}

/** What probes have measured from one node to another, or from a node to the broker and back. */
export class LinkEstimate {
  readonly delays = new RecentSamples(ROUNDS);
  mbps: number | undefined;

  /** There have been enough rounds, and the latest agrees with the estimate. */
  get isSteady(): boolean {
    const { count, min, latest } = this.delays;
    return count === ROUNDS && !differs({ delayMs: min, mbps: 1 }, { delayMs: latest!, mbps: 1 });
  }
}

export class Network {
  private readonly estimates = new Map<string, LinkEstimate>();
  private readonly declared = new Map<string, Map<string, Path>>();

  constructor(private links: readonly LinkSpec[] = []) {}

  get isShaped(): boolean {
    return this.links.length > 0;
  }

  /** The cluster file's links stand in for whatever has not been measured. */
  declare(links: readonly LinkSpec[]): void {
    this.links = links;
    this.declared.clear();
  }

  /** Local nodes share one estimate of their link to the broker, so that a busy node does not look distant. */
  estimateOf(from: NodeModel, to: NodeModel): LinkEstimate {
    return ensure(this.estimates, keyOf(from, to), () => new LinkEstimate());
  }

  toBroker(node: NodeModel): Path {
    const { delayMs, mbps } = this.measured(node, node, { delayMs: LOOPBACK_MS, mbps: Infinity });
    // A node's probe to itself crosses the link twice. The slower direction dominates the bandwidth.
    return { delayMs: delayMs / 2, mbps: Math.min(mbps, node.uplinkMbps ?? Infinity) };
  }

  between(from: NodeModel, to: NodeModel): Path {
    const star = this.throughBroker(from, to);
    const declared = ensure(this.declared, from.id, () => pathsFrom(from.id, this.links));
    const { delayMs = 0, mbps = Infinity } = declared.get(to.id) ?? {};
    const expected = { delayMs: star.delayMs + delayMs, mbps: Math.min(star.mbps, mbps) };
    const found = this.measured(from, to, expected);
    return { delayMs: found.delayMs, mbps: Math.min(found.mbps, expected.mbps) };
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

  private measured(from: NodeModel, to: NodeModel, otherwise: Path): Path {
    const estimate = this.estimates.get(keyOf(from, to));
    return {
      delayMs: estimate?.delays.count ? estimate.delays.min : otherwise.delayMs,
      mbps: estimate?.mbps ?? otherwise.mbps,
    };
  }
}

function keyOf(from: NodeModel, to: NodeModel): string {
  if (from.id === to.id) return from.local ? '' : from.id;
  return from.id < to.id ? `${from.id} ${to.id}` : `${to.id} ${from.id}`;
}
