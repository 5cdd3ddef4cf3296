import { AsyncResource } from 'node:async_hooks';
import { createSecretKey, type KeyObject } from 'node:crypto';
import type { Clock } from '../platform/clock.js';
import { decodeInPlace, encodeTransient } from '../platform/codec.js';
import { ensure } from '../platform/collections.js';
import type { Bus, OpenBus } from './bus.js';
import { readDatagram, ReplayWindow, type Unreadable, writeDatagram } from './datagram.js';
import { type Flow, LinkEstimator } from './link-estimator.js';
import type { LinkSpec } from './links.js';

const TOPIC_ROOT = 'freshet/_/';
const MAX_UNUSED_ESTIMATORS = 64;
/** Below this rate, saving bytes costs no CPU time worth counting. */
const QUIET_BYTES_PER_SECOND = 16 * 2 ** 10;

/** Stands for any incarnation at an address. A message to it can be replayed, so it must only ask, never command. */
export const ANYONE = '--------';

/** One process, from its start to its exit. */
export interface Peer {
  address: string;
  /** Eight random characters, new at each start. */
  incarnation: string;
  /** The link to this peer is slow enough to be worth compressing for, or may be paid for by the byte. */
  compress?: boolean | 'whileQuiet';
}

export interface Refusal {
  fault: Unreadable['fault'] | 'replay';
  address?: string;
}

export type Handler<T> = (message: T, from: Peer, addressedToAnyone: boolean) => void;

export interface Traffic {
  bytes: number;
  messages: number;
}

/** A process's access to the bus. It signs outgoing messages, and verifies and dispatches incoming ones. */
export class Endpoint {
  refused = 0;
  /** What was sent, by address. */
  readonly traffic = new Map<string, Traffic>();
  onConnect = (): void => {};
  onRefusal: (refusal: Refusal) => void = () => {};
  private readonly key: KeyObject;
  private readonly buses: Bus[] = [];
  private readonly ports = new Map<string, Handler<never>>();
  private readonly counters = new Map<string, number>();
  /** By incarnation. An estimate outlives its flows, which last only for an epoch. */
  private readonly estimators = new Map<string, [address: string, LinkEstimator]>();
  private readonly windows = new Map<string, ReplayWindow>();
  /** What was sent in the current second to peers that want compression, before it was compressed. */
  private recent = { since: -Infinity, bytes: 0 };

  constructor(
    readonly self: Peer,
    clusterKey: Uint8Array,
    readonly clock: Clock,
    private readonly openBus: OpenBus,
  ) {
    this.key = createSecretKey(clusterKey);
    this.listenAt(self.address);
  }

  get connected(): boolean {
    return this.buses.every((bus) => bus.connected);
  }

  /** The paths on which flows are open, by the peer's address. */
  get links(): [address: string, LinkEstimator][] {
    return [...this.estimators.values()].filter(([, link]) => link.flows.size > 0);
  }

  /** Returns the estimator of the path to `peer`. Delete the flow from its `flows` to close it. */
  openFlow({ address, incarnation }: Peer, flow: Flow): LinkEstimator {
    const { estimators } = this;
    const [, link] = ensure(estimators, incarnation, () => [address, new LinkEstimator(this.clock)]);
    link.flows.add(flow);
    const unused = [...estimators].filter(([, [, { flows }]]) => flows.size === 0);
    for (const [oldest] of unused.slice(0, -MAX_UNUSED_ESTIMATORS)) estimators.delete(oldest);
    return link;
  }

  /** The cluster file's links on the way to an address. */
  declaredLinks(address: string): readonly LinkSpec[] {
    return this.buses[0]!.linksTo?.(TOPIC_ROOT + address) ?? [];
  }

  /** Also receives what is sent to a shared address. */
  listenAt(address: string): void {
    const onMessage = (bytes: Uint8Array): void => this.receive(bytes);
    this.buses.push(
      this.openBus({ topic: TOPIC_ROOT + address, onMessage, onConnect: () => this.onConnect() }),
    );
  }

  /**
   * Handles the messages sent to `port`, until the returned function is called. An unbound port ignores messages.
   * The handler runs in the caller's async context, which tells a shared node whose code is running.
   */
  bind<T>(port: string, handler: Handler<T>): () => void {
    const context = new AsyncResource('Port');
    const bound: Handler<T> = (...given) => context.runInAsyncScope(handler, undefined, ...given);
    this.ports.set(port, bound);
    return () => this.ports.get(port) === bound && this.ports.delete(port);
  }

  /** Whether bytes to this peer are worth saving, and so few are being sent that the effort does not matter. */
  savesBytesTo({ compress }: Peer): boolean {
    if (!compress) return false;
    const now = this.clock.monotonic();
    if (now - this.recent.since >= 1_000) this.recent = { since: now, bytes: 0 };
    return this.recent.bytes < QUIET_BYTES_PER_SECOND;
  }

  /** Sends once, with no promise that it arrives. */
  send(to: Peer, port: string, message: unknown): void {
    this.sendCounted(to, port, message);
  }

  /** Sends, and returns the size on the wire. */
  sendCounted(to: Peer, port: string, message: unknown): number {
    const { address, incarnation } = this.self;
    const counter = (this.counters.get(to.incarnation) ?? 0) + 1;
    this.counters.set(to.incarnation, counter);
    const datagram = {
      address,
      from: incarnation,
      to: to.incarnation,
      counter,
      body: encodeTransient([port, message]),
    };
    const isQuiet = this.savesBytesTo(to) && datagram.body.length < QUIET_BYTES_PER_SECOND;
    if (to.compress) this.recent.bytes += datagram.body.length;
    const bytes = writeDatagram(this.key, datagram, isQuiet || to.compress === true);

    const traffic = this.traffic.get(to.address) ?? { bytes: 0, messages: 0 };
    if (traffic.messages++ === 0) this.traffic.set(to.address, traffic);
    traffic.bytes += bytes.length;
    this.buses[0]!.publish(TOPIC_ROOT + to.address, bytes);
    return bytes.length;
  }

  async close(): Promise<void> {
    this.ports.clear();
    await Promise.all(this.buses.map((bus) => bus.close()));
  }

  private receive(bytes: Uint8Array): void {
    const datagram = readDatagram(this.key, bytes);
    if ('fault' in datagram) return this.refuse(datagram);
    const { address, from, to, counter, body } = datagram;
    // Meant for an earlier incarnation at this address: late, or replayed.
    if (to !== this.self.incarnation && to !== ANYONE) return this.refuse({ fault: 'replay', address });

    const sender = to === ANYONE ? from + ANYONE : from;
    let window = this.windows.get(sender);
    if (!window) this.windows.set(sender, (window = new ReplayWindow()));
    if (!window.admit(counter)) return this.refuse({ fault: 'replay', address });

    const [port, message] = decodeInPlace<[string, never]>(body);
    this.ports.get(port)?.(message, { address, incarnation: from }, to === ANYONE);
  }

  private refuse(refusal: Refusal): void {
    this.refused++;
    this.onRefusal(refusal);
  }
}
