import TinyQueue from 'tinyqueue';

export interface Wire {
  from: number;
  to: number;
  latency: number;
  bandwidth: number;
}

/** The quickest routes from a set of starting devices to every other. */
interface RouteTree {
  time: Float64Array;
  /** The link by which each device is reached, or -1 at a start. */
  via: Int32Array;
  origin: Int32Array;
}

/** Up to this many devices, scanning a table of all pairs is quicker than searching the network. */
const SMALL_NETWORK = 64;
/** At 16 bytes for each device of each tree, the cache holds about 64 MB. */
const CACHED_ENTRIES = 4_000_000;

/** Devices and links, by index. Routes are found on demand, since a table of all pairs can be vast. */
export class Network {
  readonly linksAt: number[][];
  private readonly routesBySize = new Map<number, Routes>();
  readonly hasBandwidths: boolean;
  private cachedEntries = 0;

  constructor(
    readonly size: number,
    readonly links: readonly Wire[],
    /** A route is a single link. */
    readonly isDirect = false,
  ) {
    this.hasBandwidths = links.some((link) => link.bandwidth < Infinity);
    this.linksAt = Array.from({ length: size }, () => []);
    links.forEach(({ from, to }, index) => {
      this.linksAt[from]!.push(index);
      this.linksAt[to]!.push(index);
    });
  }

  /** A large tuple may be better off on a wide link than on a short one, so each size has its own routes. */
  routesFor(bytes: number): Routes {
    const size = this.hasBandwidths ? bytes : 0;
    if (!this.routesBySize.has(size)) this.routesBySize.set(size, new Routes(this, size));
    return this.routesBySize.get(size)!;
  }

  across(link: number, device: number): number {
    const { from, to } = this.links[link]!;
    return from === device ? to : from;
  }

  makeRoomForTree(): void {
    this.cachedEntries += this.size;
    if (this.cachedEntries <= CACHED_ENTRIES) return;
    for (const routes of this.routesBySize.values()) routes.forget();
    this.cachedEntries = this.size;
  }
}

/** Travel times for tuples of one size. */
export class Routes {
  private trees: (RouteTree | undefined)[] = [];

  constructor(
    private readonly network: Network,
    private readonly bytes: number,
  ) {}

  /** The time from `device` to each device, which is also the time back. */
  from(device: number): Float64Array {
    return this.treeAt(device).time;
  }

  /** The links of the quickest route, last first. */
  linksBetween(from: number, to: number): number[] {
    const { via } = this.treeAt(from);
    const links = [];
    for (let at = to; via[at]! >= 0; at = this.network.across(via[at]!, at)) links.push(via[at]!);
    return links;
  }

  /** Sets `out[d]` to the least `values[e] + weight × time(e, d)` over the devices `e` other than `d`. */
  bestElsewhere(values: Float64Array, weight: number, out: Float64Array): void {
    out.fill(Infinity);
    if (values.length <= SMALL_NETWORK || this.network.isDirect) this.scanPairs(values, weight, out);
    else this.searchFromAll(values, weight, out);
  }

  forget(): void {
    this.trees = [];
  }

  private scanPairs(values: Float64Array, weight: number, out: Float64Array): void {
    for (let e = 0; e < values.length; e++) {
      const value = values[e]!;
      if (value === Infinity) continue;
      const times = this.from(e);
      const own = out[e]!;
      for (let d = 0; d < out.length; d++) {
        const total = value + weight * times[d]!;
        if (total < out[d]!) out[d] = total;
      }
      out[e] = own;
    }
  }

  private searchFromAll(values: Float64Array, weight: number, out: Float64Array): void {
    const { time, origin } = this.search(values, weight);
    for (let d = 0; d < out.length; d++) if (origin[d] !== d) out[d] = time[d]!;
    // If a device is its own best start, its second best lies across a link into the set of devices nearest to it.
    const enter = (inside: number, outside: number, link: Wire): void => {
      const home = origin[inside]!;
      out[home] = Math.min(
        out[home]!,
        time[outside]! + weight * this.timeOn(link) + time[inside]! - values[home]!,
      );
    };
    for (const link of this.network.links) {
      if (origin[link.from] === origin[link.to]) continue;
      enter(link.from, link.to, link);
      enter(link.to, link.from, link);
    }
  }

  private treeAt(device: number): RouteTree {
    const known = this.trees[device];
    if (known) return known;
    this.network.makeRoomForTree();
    const starts = new Float64Array(this.network.size).fill(Infinity);
    starts[device] = 0;
    return (this.trees[device] = this.search(starts));
  }

  /** Dijkstra's algorithm, started at once from every device whose start time is finite. */
  private search(starts: Float64Array, weight = 1): RouteTree {
    const { network } = this;
    const time = starts.slice();
    const via = new Int32Array(network.size).fill(-1);
    const origin = via.map((_, device) => (starts[device]! < Infinity ? device : -1));
    const first = Array.from(starts, (at, device) => ({ at, device })).filter(({ at }) => at < Infinity);
    const queue = new TinyQueue(first, (a, b) => a.at - b.at);
    for (let next = queue.pop(); next; next = queue.pop()) {
      if (next.at > time[next.device]! || (network.isDirect && via[next.device]! >= 0)) continue;
      for (const link of network.linksAt[next.device]!) {
        const device = network.across(link, next.device);
        const at = next.at + weight * this.timeOn(network.links[link]!);
        if (at >= time[device]!) continue;
        time[device] = at;
        via[device] = link;
        origin[device] = origin[next.device]!;
        queue.push({ at, device });
      }
    }
    return { time, via, origin };
  }

  private timeOn(link: Wire): number {
    return link.latency + this.bytes / link.bandwidth;
  }
}
