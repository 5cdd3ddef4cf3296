// Finds other runs of a topology on the same broker. Each data directory has MQTT sessions of its own, so two
// runs that read the same topics give every result twice. They share no cluster key, so these messages are unsigned.
import { z } from 'zod';
import type { Clock } from '../platform/clock.js';
import { Throttle } from '../platform/throttle.js';
import type { Bus, OpenBus } from '../transport/bus.js';

const REPEAT_MS = 600_000;

const claimSchema = z.object({
  runId: z.string().max(100),
  host: z.string().max(300),
  dataDir: z.string().max(5_000),
  /** The filters that it reads on this broker. */
  inputs: z.array(z.string()).readonly(),
});
const messageSchema = claimSchema.extend({ ageMs: z.number(), asks: z.boolean() });

export type Claim = z.output<typeof claimSchema>;

export interface Rival extends Claim {
  isOlder: boolean;
  /** If not, their input only overlaps. */
  hasSameInput: boolean;
}

export interface RivalOptions {
  /** The topology's name, with the prefix of a simulated run. */
  name: string;
  claim: Claim;
  ageMs(): number;
  clock: Clock;
  openBus: OpenBus;
  /** This run has made itself known, and those that are live will answer. */
  onAsked(): void;
  onRival(rival: Rival): void;
}

/** Makes this run known at each connection, and answers others, until the bus that it returns is closed. */
export function watchForRivalRuns(options: RivalOptions): Pick<Bus, 'close'> {
  const { claim, clock } = options;
  const topic = `freshet/_/runs/${options.name}`;
  const repeats = new Throttle(clock, 1, REPEAT_MS);
  const announce = (asks: boolean): void =>
    bus.publish(topic, Buffer.from(JSON.stringify({ ...claim, ageMs: options.ageMs(), asks })));

  const bus = options.openBus({
    topic,
    onConnect() {
      announce(true);
      options.onAsked();
    },
    onMessage(bytes) {
      const other = parse(bytes);
      if (!other || other.runId === claim.runId) return;
      if (other.asks) announce(false);
      const overlaps = claim.inputs.some((own) => other.inputs.some((theirs) => overlap(own, theirs)));
      if (!overlaps || !repeats.admits(other.runId)) return;
      const hasSameInput = sorted(claim.inputs) === sorted(other.inputs) && !claim.inputs.some(isShared);
      options.onRival({ ...other, isOlder: other.ageMs > options.ageMs(), hasSameInput });
    },
  });
  return bus;
}

function parse(bytes: Uint8Array): z.output<typeof messageSchema> | undefined {
  try {
    return messageSchema.parse(JSON.parse(Buffer.from(bytes).toString()));
  } catch {
    return undefined;
  }
}

const sorted = (filters: readonly string[]): string => JSON.stringify(filters.toSorted());
const isShared = (filter: string): boolean => filter.startsWith('$share/');

/** Whether one message can reach both filters. Those who name a `$share` group have chosen who gets what. */
function overlap(a: string, b: string): boolean {
  if (isShared(a) || isShared(b)) return false;
  const [left, right] = [a.split('/'), b.split('/')];
  for (let level = 0; level < Math.max(left.length, right.length); level++) {
    const pair = [left[level], right[level]];
    if (pair.includes('#')) return true;
    if (pair.includes(undefined) || (pair[0] !== pair[1] && !pair.includes('+'))) return false;
  }
  return true;
}
