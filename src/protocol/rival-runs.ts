// Finds other runs of a topology on the same broker. Each data directory has MQTT sessions of its own, so two
// runs that read the same topics give every result twice. They share no cluster key, so these messages are unsigned.
import { z } from 'zod';
import { isShared, overlaps } from '../formats/topics.js';
import type { Clock } from '../platform/clock.js';
import { Throttle } from '../platform/throttle.js';
import type { Bus, OpenBus } from '../transport/bus.js';

const REPEAT_MS = 600_000;

const runSchema = z.object({
  runId: z.string().max(100),
  host: z.string().max(300),
  /** Shared by a server and its standbys, whose lease lets only one of them run. */
  group: z.string().max(100).optional(),
  dataDir: z.string().max(5_000),
  /** The filters that the run reads on this broker. */
  inputs: z.array(z.string()).readonly(),
});
const messageSchema = runSchema.extend({ ageMs: z.number(), asks: z.boolean() });

type RunDescription = z.output<typeof runSchema>;

export interface Rival extends RunDescription {
  isOlder: boolean;
  /** False if the two runs' inputs only overlap. */
  hasSameInput: boolean;
}

interface RivalOptions {
  /** The topology's name, with the prefix of a simulated run. */
  name: string;
  claim: RunDescription;
  ageMs(): number;
  clock: Clock;
  openBus: OpenBus;
  /** Called once this run has announced itself, which asks every live run to answer. */
  onAsked(): void;
  onRival(rival: Rival): void;
}

/** Announces this run on each connection, and answers other runs, until the returned bus is closed. */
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
      if (claim.group !== undefined && other.group === claim.group) return;
      if (other.asks) announce(false);
      const isRival = claim.inputs.some((own) => other.inputs.some((theirs) => readSameMessage(own, theirs)));
      if (!isRival || !repeats.admits(other.runId)) return;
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

/** Whether both filters get a copy of some message. A user who names a `$share` group has divided the input on purpose. */
const readSameMessage = (a: string, b: string): boolean => !isShared(a) && !isShared(b) && overlaps(a, b);
