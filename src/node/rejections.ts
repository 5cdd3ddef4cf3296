import { type Clock, within } from '../platform/clock.js';
import { Throttle } from '../platform/throttle.js';
import type { RejectedSample } from '../protocol/status.js';
import type { Publisher } from '../topology/context.js';
import { preview } from './preview.js';

const MAX_PAYLOAD_BYTES = 1_024;
const MAX_TEXT = 1_000;
/** What is kept for the broker while it is out of reach. Later rejections are only counted. */
const MAX_UNPUBLISHED = 10_000;
/** A lost uplink must not stall a region that can do without it. */
const PATIENCE_MS = 2_000;
const SAMPLES_A_SECOND = 5;

/** A message is shown as it came, and any other tuple as JSON. */
function describe(value: unknown): Pick<RejectedSample, 'topic' | 'payload'> {
  const { topic, sensor, payload } = Object(value) as Record<string, unknown>;
  const bytes = [payload, value].find((given) => given instanceof Uint8Array);
  const shown = bytes ?? Buffer.from(typeof value === 'string' ? value : JSON.stringify(preview(value)));
  return {
    topic: [topic, sensor].find((given) => typeof given === 'string')?.slice(0, MAX_TEXT) ?? '',
    payload: Buffer.from(shown.subarray(0, MAX_PAYLOAD_BYTES)).toString('base64'),
  };
}

/** Publishes what a topology cannot use to its `rejected` topic. */
export class Rejections {
  private readonly samples: Throttle;
  private unpublished = 0;

  constructor(
    private readonly topic: string,
    private readonly clock: Clock,
    private readonly publisher: Publisher,
    private readonly onSample: (sample: RejectedSample) => void,
  ) {
    this.samples = new Throttle(clock, SAMPLES_A_SECOND, 1_000);
  }

  /** Resolves when the broker has it, or is not expected to take it soon. */
  async add(step: string, value: unknown, reason: string): Promise<void> {
    const rejection = { reason: reason.slice(0, MAX_TEXT), ...describe(value), step };
    if (this.samples.admits()) this.onSample({ time: this.clock.now(), ...rejection });
    if (this.unpublished >= MAX_UNPUBLISHED) return;
    this.unpublished++;
    const published = this.publisher
      .publish([{ topic: this.topic, payload: JSON.stringify(rejection) }])
      .catch(() => {})
      .then(() => void this.unpublished--);
    if (this.publisher.connected) await within(this.clock, PATIENCE_MS, published, Error).catch(() => {});
  }
}
