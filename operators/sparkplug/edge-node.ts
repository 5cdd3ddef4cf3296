// The session of one edge node: its births and deaths, those of its devices, and which aliases hold meanwhile.
import { type MapState, Rejection } from 'freshet';
import { afterBirth, type AliasTable, emptyTable } from './aliases.js';
import type { Payload } from './payload.js';
import type { RebirthState } from './rebirth.js';
import { advance, type Birth, newSequence, record, type Sequence } from './sequence.js';
import type { SparkplugTopic } from './topic.js';

export const BD_SEQ = 'bdSeq';
/** A birth that comes this soon after a request for one is its answer. */
const ANSWER_MS = 30_000;

interface Member {
  online: boolean;
  diedAt: number;
  birth?: Birth;
}

export interface NodeState extends RebirthState {
  /** The arrival time of the newest message. One that arrived no later is a replayed dead letter. */
  heardAt: number;
  /** The node and its devices, by sensor. */
  members: Map<string, Member>;
  bdSeq?: string;
  birthDigest?: number;
  gapAt?: number;
  /** When the node's aliases may last have changed, as at a lost birth or one that nobody asked for. */
  changedAt?: number;
  /** A device has changed its aliases with no birth of its node, which the specification does not allow. */
  renumbersDevices?: boolean;
  sequence: Sequence;
}

export interface SessionEvents {
  onOnline(sensor: string, online: boolean): void;
  onGap(missed: number): void;
}

/** Why a message does not count, or `undefined` if it does. */
export type Verdict = 'redelivered' | 'superseded' | 'death of another session' | undefined;

export function newNode(arrival: number): NodeState {
  return { heardAt: -Infinity, members: new Map(), sequence: newSequence(arrival), needsBirth: false };
}

function bdSeqOf({ metrics }: Payload): string | undefined {
  const wire = metrics.find(({ name }) => name === BD_SEQ)?.wire;
  return wire?.kind === 'integer' ? String(wire.value) : undefined;
}

/** Applies one message to its node's state. */
export class EdgeNode {
  constructor(
    private readonly state: NodeState,
    private readonly tables: MapState<AliasTable>,
    private readonly topic: SparkplugTopic,
    private readonly arrival: number,
    private readonly trustAfterGap: boolean | undefined,
    private readonly events: SessionEvents,
  ) {}

  apply(payload: Payload, digest: number): Verdict {
    const { kind, device, sensor } = this.topic;
    if (device === undefined && kind === 'BIRTH') return this.onNodeBirth(payload, digest);
    if (device === undefined && kind === 'DEATH') return this.onNodeDeath(payload);

    const position = advance(this.state.sequence, payload, digest, this.arrival, this.latestBirth);
    if (position.is === 'repeat') return 'redelivered';
    if (position.is === 'before birth') return 'superseded';
    if (position.is === 'after gap') {
      Object.assign(this.state, { gapAt: this.arrival, needsBirth: true });
      this.events.onGap(position.missed);
      if (position.mayHideBirth || this.trustAfterGap === false || this.state.renumbersDevices) this.doubt();
    }
    if (position.is === 'overtaken' && position.seq === 0) this.onNoBirthLost();
    if (position.is === 'restart') this.onLostBirth(this.everyone);
    if (kind === 'BIRTH') this.bear(payload);
    if (kind === 'DEATH') this.bury([sensor]);
    return undefined;
  }

  /** For a birth that cannot be read: whatever it defined, the older aliases no longer hold. */
  onBadBirth(): void {
    this.onLostBirth(this.topic.device === undefined ? this.everyone : [this.topic.sensor]);
  }

  /** After a gap, a metric that the birth does not explain shows that a newer birth was among the lost messages. */
  onUnknownMetric(): void {
    const { sensor } = this.topic;
    const hadGap = (this.state.gapAt ?? -Infinity) > (this.tables.get(sensor)?.bornAt ?? Infinity);
    this.distrust(hadGap ? [sensor] : []);
    if (hadGap) this.state.changedAt = Math.max(this.state.changedAt ?? -Infinity, this.state.gapAt!);
  }

  private get everyone(): string[] {
    return [...new Set([this.topic.nodeId, ...this.state.members.keys()])];
  }

  private get latestBirth(): Birth | undefined {
    const [node, own] = [this.topic.nodeId, this.topic.sensor].map(
      (each) => this.state.members.get(each)?.birth,
    );
    return own && own.arrival > (node?.arrival ?? -Infinity) ? own : node;
  }

  private get isOnline(): boolean {
    return this.state.members.get(this.topic.nodeId)?.online ?? false;
  }

  /** A node may have been set up anew before a birth, unless that birth only answers a request. */
  private get keepsAliases(): boolean {
    return this.trustAfterGap === true || this.arrival - (this.state.askedAt ?? -Infinity) < ANSWER_MS;
  }

  private onNodeBirth(payload: Payload, digest: number): Verdict {
    const { state } = this;
    if (this.isOnline && digest === state.birthDigest && payload.timestamp !== undefined)
      return 'redelivered';
    const bdSeq = bdSeqOf(payload);
    // A new connection can come before the death of the old one.
    if (this.isOnline && bdSeq !== state.bdSeq) this.bury(this.everyone);
    if (!this.keepsAliases) state.changedAt = this.arrival;
    // Each device's birth must follow.
    this.distrust(this.everyone);
    this.bear(payload);
    Object.assign(state, { bdSeq, birthDigest: digest, needsBirth: false });
    record(state.sequence, payload.seq ?? 0, digest, this.arrival);
    return undefined;
  }

  private onNodeDeath(payload: Payload): Verdict {
    const { state } = this;
    const bdSeq = bdSeqOf(payload);
    const isOther = bdSeq !== undefined && state.bdSeq !== undefined && bdSeq !== state.bdSeq;
    if (this.isOnline && isOther) return 'death of another session';
    // A whole session has passed unseen, and its data may have had aliases of its own.
    if (isOther) for (const sensor of this.everyone) this.tables.delete(sensor);
    this.bury(this.everyone);
    state.bdSeq = bdSeq;
    state.sequence.last = undefined;
    state.needsBirth = false;
    return undefined;
  }

  private bear({ metrics, timestamp }: Payload): void {
    const { sensor, nodeId } = this.topic;
    const { members } = this.state;
    const diedAt = Math.max(...[sensor, nodeId].map((each) => members.get(each)?.diedAt ?? -Infinity));
    const old = this.tables.get(sensor) ?? emptyTable();
    const describesFrom = this.keepsAliases
      ? Math.max(diedAt, this.state.changedAt ?? -Infinity)
      : this.arrival;
    try {
      const { table, hasMoved } = afterBirth(old, metrics, this.arrival, describesFrom);
      this.tables.set(sensor, table);
      const sessionFrom = Math.max(
        this.tables.get(nodeId)?.bornAt ?? Infinity,
        this.state.changedAt ?? -Infinity,
      );
      if (hasMoved && old.bornAt > sessionFrom) this.state.renumbersDevices = true;
    } catch (error) {
      if (error instanceof Rejection) this.onBadBirth();
      throw error;
    }
    if (!members.get(sensor)?.online) this.events.onOnline(sensor, true);
    members.set(sensor, { online: true, diedAt, birth: { timestamp, arrival: this.arrival } });
  }

  private bury(sensors: string[]): void {
    const { members } = this.state;
    for (const sensor of sensors) {
      if (members.get(sensor)?.online !== false) this.events.onOnline(sensor, false);
      members.set(sensor, { online: false, diedAt: this.arrival });
      this.endAliases(sensor);
    }
  }

  private doubt(): void {
    this.state.changedAt = this.arrival;
    for (const sensor of this.everyone) {
      const table = this.tables.get(sensor);
      if (table) table.doubtedAt ??= this.arrival;
    }
  }

  /** The message that has a birth's number has come late, and is none. */
  private onNoBirthLost(): void {
    if (this.trustAfterGap === false || this.state.renumbersDevices) return;
    for (const sensor of this.everyone) {
      const table = this.tables.get(sensor);
      if (table && table.doubtedAt === this.state.changedAt) table.doubtedAt = undefined;
    }
  }

  private onLostBirth(sensors: string[]): void {
    this.state.changedAt = this.arrival;
    this.distrust(sensors);
  }

  private distrust(sensors: string[]): void {
    this.state.needsBirth = true;
    for (const sensor of sensors) this.endAliases(sensor);
  }

  private endAliases(sensor: string): void {
    const table = this.tables.get(sensor);
    if (table) table.until = Math.min(table.until, this.arrival);
  }
}
