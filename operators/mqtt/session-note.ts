// MQTT cannot list a session's subscriptions, so a source notes them on its node's disk.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z, type StepContext } from 'freshet';
import { clientIdFor } from './own-broker.js';

const schema = z.object({
  version: z.literal(1),
  clientId: z.string(),
  filters: z.array(z.string()),
  /** Those of earlier runs as well. */
  used: z.array(z.string()),
});

export type SessionNote = Omit<z.output<typeof schema>, 'version'>;

function fileOf({ storeDir, topology, step, node, simulated }: StepContext): string {
  return join(storeDir, 'mqtt-sessions', `${clientIdFor(topology, step, node, String(simulated))}.json`);
}

export function readSessionNote(context: StepContext): SessionNote | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(fileOf(context), 'utf8')));
  } catch {
    return undefined;
  }
}

/** A failure is no reason to stop: messages of a forgotten filter are still left out when they arrive. */
export function writeSessionNote(context: StepContext, note: SessionNote): void {
  const file = fileOf(context);
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.draft`, JSON.stringify({ version: 1, ...note }));
    renameSync(`${file}.draft`, file);
  } catch (error) {
    context.warn(`cannot note the MQTT session's filters: ${(error as Error).message}`);
  }
}
