// The links between nodes. Every message goes through the broker, so the usual picture is a star around it.
import { ensure } from '../../platform/collections.js';
import { type LinkSpec, type Path, pathsFrom } from '../../transport/links.js';
import { Recent } from './recent.js';
import type { Site } from './site.js';

/** A link's delay is the least of this many rounds of probes: load and noise only ever add to it. */
const ROUNDS = 4;
const NOTICEABLE = { factor: 1.5, ms: 3 };
/** Between two local nodes, before anything is measured. */
const LOOPBACK_MS = 0.3;

export function differs(a: Path, b: Path): boolean {
  const [near, far] = [Math.min(a.delayMs, b.delayMs), Math.max(a.delayMs, b.delayMs)];
  const [narrow, wide] = [Math.min(a.mbps, b.mbps), Math.max(a.mbps, b.mbps)];
  return (far > near * NOTICEABLE.factor && far > near + NOTICEABLE.ms) || wide > narrow * NOTICEABLE.factor;
}

/** What probes have found on the way from one node to another, or to the broker and back to itself. */
export class Gauge {
  readonly delays = new Recent(ROUNDS);
  mbps: number | undefined;

  /** It has had enough rounds, and the last of them agrees with the estimate. */
  get isSteady(): boolean {
    const { count, least, latest } = this.delays;
    return count === ROUNDS && !differs({ delayMs: least, mbps: 1 }, { delayMs: latest!, mbps: 1 });
  }
}

export class Network {
  private readonly gauges = new Map<string, Gauge>();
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

  /** Local nodes reach the broker alike, so they share a gauge, and a busy one cannot pass for a distant one. */
  gauge(from: Site, to: Site): Gauge {
    const key = keyOf(from, to);
    return ensure(this.gauges, key, () => new Gauge());
  }

  /** Between a node and the broker. */
  leg(site: Site): Path {
    const { delayMs, mbps } = this.measured(site, site, { delayMs: LOOPBACK_MS, mbps: Infinity });
    // A probe to itself crosses the leg twice. Most of its time is spent in the slower direction, whichever that is.
    return { delayMs: delayMs / 2, mbps: Math.min(mbps, site.uplinkMbps ?? Infinity) };
  }

  between(from: Site, to: Site): Path {
    const star = this.throughBroker(from, to);
    if (!this.declared.has(from.id)) this.declared.set(from.id, pathsFrom(from.id, this.links));
    const { delayMs = 0, mbps = Infinity } = this.declared.get(from.id)!.get(to.id) ?? {};
    const expected = { delayMs: star.delayMs + delayMs, mbps: Math.min(star.mbps, mbps) };
    const found = this.measured(from, to, expected);
    return { delayMs: found.delayMs, mbps: Math.min(found.mbps, expected.mbps) };
  }

  /** They share a machine and no link is shaped, so what probes find among them is how busy that machine is. */
  areAlike(sites: readonly Site[]): boolean {
    return !this.isShaped && sites.every(({ local }) => local);
  }

  /** How widely recent probes have differed on the ways among `sites`. */
  jitterMs(sites: readonly Site[]): number {
    const keys = sites.flatMap((from) => sites.map((to) => keyOf(from, to)));
    return keys.reduce((most, key) => Math.max(most, this.gauges.get(key)?.delays.spread ?? 0), 0);
  }

  /** Whether the legs alone explain the way between each two of `sites`. */
  isStar(sites: readonly Site[]): boolean {
    const isExplained = (from: Site, to: Site): boolean =>
      !differs({ ...this.between(from, to), mbps: 1 }, { ...this.throughBroker(from, to), mbps: 1 });
    return !this.isShaped && sites.every((from, i) => sites.slice(0, i).every((to) => isExplained(from, to)));
  }

  private throughBroker(from: Site, to: Site): Path {
    const [up, down] = [this.leg(from), this.leg(to)];
    return { delayMs: up.delayMs + down.delayMs, mbps: Math.min(up.mbps, down.mbps) };
  }

  private measured(from: Site, to: Site, otherwise: Path): Path {
    const gauge = this.gauges.get(keyOf(from, to));
    return {
      delayMs: gauge?.delays.count ? gauge.delays.least : otherwise.delayMs,
      mbps: gauge?.mbps ?? otherwise.mbps,
    };
  }
}

function keyOf(from: Site, to: Site): string {
  if (from.id === to.id) return from.local ? '' : from.id;
  return from.id < to.id ? `${from.id} ${to.id}` : `${to.id} ${from.id}`;
}
