// The session of one edge node: its births and deaths, those of its devices, and which aliases hold meanwhile.
import { type MapState, Rejection } from 'freshet';
import { afterBirth, type AliasTable, emptyTable } from './aliases.js';
import type { Payload } from './payload.js';
import type { RebirthState } from './rebirth.js';
import { advance, type Birth, newSequence, restart, type Sequence } from './sequence.js';
import type { SparkplugTopic } from './topic.js';

export const BD_SEQ = 'bdSeq';

interface Member {
  online: boolean;
  birth?: Birth;
}

export interface NodeState extends RebirthState {
  /** The arrival time of the newest message. One that arrived no later is a replayed dead letter. */
  heardAt: number;
  /** The node and its devices, by sensor. */
  members: Map<string, Member>;
  bdSeq?: string;
  birthDigest?: number;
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
    private readonly events: SessionEvents,
  ) {}

  apply(payload: Payload, digest: number): Verdict {
    const { kind, device, sensor } = this.topic;
    if (device === undefined && kind === 'BIRTH') return this.onNodeBirth(payload, digest);
    if (device === undefined && kind === 'DEATH') return this.onNodeDeath(payload);

    const { sequence } = this.state;
    const birth = this.latestBirth;
    const isLate = (payload.timestamp ?? Infinity) < (sequence.sentAt ?? -Infinity);
    const position = advance(sequence, payload, digest, this.arrival, birth);
    if (position.is === 'repeat') return 'redelivered';
    if (position.is === 'before birth') return 'superseded';
    if (position.is === 'after gap') {
      this.events.onGap(position.missed);
      if (position.restarted) this.distrust(this.everyone);
      else this.doubt(this.everyone);
    }
    if (position.is === 'overtaken' && sequence.missing === 0) this.onGapsFilled();
    const { place } = position.is === 'overtaken' ? position : sequence;
    if (birth && place < birth.place) return 'superseded';
    if (kind === 'BIRTH') {
      this.bear(payload, place);
      // A newer birth may be among the messages that are still missing.
      if ((isLate || position.is === 'overtaken') && sequence.missing > 0) this.doubt([sensor]);
    }
    if (kind === 'DEATH') this.bury([sensor]);
    return undefined;
  }

  /** For a birth that cannot be read: whatever it defined, the older aliases no longer hold. */
  onBadBirth(): void {
    this.distrust(this.topic.device === undefined ? this.everyone : [this.topic.sensor]);
  }

  /** A birth was lost although the numbers show no gap, so no late message can end the doubt. */
  onUnexplainedAlias(): void {
    this.state.sequence.missing = Infinity;
    this.doubt(this.everyone);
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

  private onNodeBirth(payload: Payload, digest: number): Verdict {
    const { state } = this;
    if (this.isOnline && digest === state.birthDigest && payload.timestamp !== undefined)
      return 'redelivered';
    const bdSeq = bdSeqOf(payload);
    // A new connection can come before the death of the old one.
    if (this.isOnline && bdSeq !== state.bdSeq) this.bury(this.everyone);
    // Each device's birth must follow.
    this.distrust(this.everyone);
    restart(state.sequence, payload, digest, this.arrival);
    this.bear(payload, state.sequence.place);
    Object.assign(state, { bdSeq, birthDigest: digest, needsBirth: false });
    return undefined;
  }

  private onNodeDeath(payload: Payload): Verdict {
    const { state } = this;
    const bdSeq = bdSeqOf(payload);
    const isOther = bdSeq !== undefined && state.bdSeq !== undefined && bdSeq !== state.bdSeq;
    if (this.isOnline && isOther) return 'death of another session';
    this.bury(this.everyone);
    state.bdSeq = bdSeq;
    state.sequence.last = undefined;
    state.needsBirth = false;
    return undefined;
  }

  private bear({ metrics, timestamp }: Payload, place: number): void {
    const { arrival } = this;
    const { sensor } = this.topic;
    const { members } = this.state;
    try {
      this.tables.set(sensor, afterBirth(this.tables.get(sensor) ?? emptyTable(), metrics, arrival));
    } catch (error) {
      if (error instanceof Rejection) this.onBadBirth();
      throw error;
    }
    if (!members.get(sensor)?.online) this.events.onOnline(sensor, true);
    const followsGap = this.state.sequence.missing > 0;
    members.set(sensor, { online: true, birth: { timestamp, arrival, place, followsGap } });
  }

  private bury(sensors: string[]): void {
    const { members } = this.state;
    for (const sensor of sensors) {
      if (members.get(sensor)?.online !== false) this.events.onOnline(sensor, false);
      members.set(sensor, { online: false });
      this.endAliases(sensor);
    }
  }

  private doubt(sensors: string[]): void {
    this.state.needsBirth = true;
    for (const sensor of sensors) {
      const table = this.tables.get(sensor);
      if (table) table.doubtedAt ??= this.arrival;
    }
  }

  /** Every skipped message has come late, so no birth was lost. */
  private onGapsFilled(): void {
    for (const sensor of this.everyone) {
      const table = this.tables.get(sensor);
      if (table?.until === Infinity) table.doubtedAt = undefined;
    }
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
