// Asks edge nodes to publish their births again. That is a command to live equipment, so only live input causes it.
import { randomUUID } from 'node:crypto';
import { type BrokerSettings, mqtt, type OperatorContext } from 'freshet';
import { clientIdFor } from '../mqtt/broker-options.js';
import type { PayloadCodec } from './payload.js';
import type { SparkplugTopic } from './topic.js';

/** A message is old once it has waited this long, in the broker. */
const MAX_AGE_MS = 30_000;
const LAG_JITTER_MS = 5_000;

export interface RebirthState {
  /** It stays set until the node's next birth. */
  needsBirth: boolean;
  /** When this step, or another host, last asked for a rebirth. */
  askedAt?: number;
  /** How far the node's timestamps are behind their arrival, and since when that has been steady. */
  lag?: { ms: number; since: number };
}

/** A backlog's lag shrinks as it drains, while that of a clock that is behind stays the same. */
function waitedInBroker(node: RebirthState, sentAt: number, now: number): boolean {
  const ms = now - sentAt;
  if (!node.lag || Math.abs(ms - node.lag.ms) > LAG_JITTER_MS) node.lag = { ms, since: now };
  return ms > MAX_AGE_MS && now - node.lag.since < MAX_AGE_MS;
}

export class RebirthRequester {
  private readonly waiting = new Set<string>();
  private isSending = false;

  constructor(
    private readonly context: OperatorContext,
    private readonly codec: PayloadCodec,
    private readonly everyMs: number,
    private readonly broker: () => BrokerSettings,
  ) {}

  /** Call this for each new birth or data message, once it has been applied to `node`. */
  consider(node: RebirthState, { group, edgeNode }: SparkplugTopic, sentAt: number | undefined): void {
    const { now, isLive, topicPrefix } = this.context;
    if (waitedInBroker(node, sentAt ?? now, now) || !node.needsBirth) return;
    if (now - (node.askedAt ?? -Infinity) < this.everyMs) return;
    // Also in a recovery, since the request may have been sent the first time.
    node.askedAt = now;
    if (!isLive) return;
    this.waiting.add(`${topicPrefix}spBv1.0/${group}/NCMD/${edgeNode}`);
    if (!this.isSending) void this.send();
  }

  /** A request that fails is not kept, so it cannot reach a node long after it was needed. */
  private async send(): Promise<void> {
    this.isSending = true;
    while (this.waiting.size > 0 && !this.context.signal.aborted) {
      const payload = this.codec.rebirthCommand(Date.now());
      const messages = [...this.waiting].map((topic) => ({ topic, payload }));
      this.waiting.clear();
      try {
        const broker = this.broker();
        const clientId = mqtt.clientIdOn(broker, clientIdFor(randomUUID()));
        if (!(await mqtt.visitBroker(broker, clientId, messages)))
          throw new Error('the broker is down, or refuses it');
      } catch (error) {
        this.context.warn(`cannot ask for a rebirth: ${(error as Error).message}`);
      }
    }
    this.isSending = false;
  }
}
