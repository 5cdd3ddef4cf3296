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

interface Visit {
  at: number;
  device: number;
}

const byTime = (a: Visit, b: Visit): number => a.at - b.at;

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

  /**
   * Dijkstra's algorithm, started at once from every device whose start time is finite. The starts are visited
   * in any order, and a device is queued only when it is reached sooner and has another link to go on by.
   */
  private search(starts: Float64Array, weight = 1): RouteTree {
    const { size } = this.network;
    const tree = {
      time: starts.slice(),
      via: new Int32Array(size).fill(-1),
      origin: new Int32Array(size).fill(-1),
    };
    const queue = new TinyQueue<Visit>([], byTime);
    for (let device = 0; device < size; device++) {
      if (starts[device] === Infinity || tree.via[device]! >= 0) continue;
      tree.origin[device] = device;
      this.visit(device, weight, tree, queue);
    }
    for (let next = queue.pop(); next && !this.network.isDirect; next = queue.pop()) {
      if (next.at === tree.time[next.device]) this.visit(next.device, weight, tree, queue);
    }
    return tree;
  }

  private visit(
    from: number,
    weight: number,
    { time, via, origin }: RouteTree,
    queue: TinyQueue<Visit>,
  ): void {
    const { network } = this;
    const links = network.linksAt[from]!;
    for (let l = 0; l < links.length; l++) {
      const link = links[l]!;
      const device = network.across(link, from);
      const at = time[from]! + weight * this.timeOn(network.links[link]!);
      if (at >= time[device]!) continue;
      time[device] = at;
      via[device] = link;
      origin[device] = origin[from]!;
      if (network.linksAt[device]!.length > 1) queue.push({ at, device });
    }
  }

  private timeOn(link: Wire): number {
    return link.latency + this.bytes / link.bandwidth;
  }
}
