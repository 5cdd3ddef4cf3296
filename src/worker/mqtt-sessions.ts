// The MQTT sessions of a machine's sources, as `fromMqtt` records them in a file for each.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { BrokerSettings } from '../api/context.js';
import { dataDirFor, prefixFor } from '../api/simulated.js';
import { visitBroker } from '../transport/mqtt/connection.js';
import { brokerIdOf, EMBEDDED_BROKER_ID } from '../transport/mqtt/settings.js';
import { namesIn } from './logs/layout.js';

/** The first release stored only the client id. */
const schema = z.object({
  clientId: z.string(),
  topology: z.string().optional(),
  broker: z.string().optional(),
  logId: z.string().optional(),
});

export type StoredSession = z.output<typeof schema> & { file: string };

export function sessionsIn(folder: string): StoredSession[] {
  return namesIn(folder)
    .filter((name) => name.endsWith('.json'))
    .flatMap((name) => {
      const file = join(folder, name);
      try {
        return { ...schema.parse(JSON.parse(readFileSync(file, 'utf8'))), file };
      } catch {
        // The source warns of a damaged file when it opens.
        return [];
      }
    });
}

/**
 * Ends the sessions of a job whose sources have closed, so that the cluster's broker stops queueing for them. Returns
 * a warning for each that stays. The embedded broker gives its sessions up by itself.
 */
export async function endSessions(dataDir: string, job: string, cluster: BrokerSettings): Promise<string[]> {
  const simulated = job.startsWith(prefixFor(true));
  const sessions = sessionsIn(join(dataDirFor(dataDir, simulated), 'stores', 'mqtt-sessions'));
  const warnings: string[] = [];
  for (const { topology, clientId, broker, file } of sessions) {
    if (topology === undefined || prefixFor(simulated) + topology !== job) continue;
    const isGone =
      broker === EMBEDDED_BROKER_ID ||
      (broker === brokerIdOf(cluster) && (await visitBroker(cluster, clientId)));
    if (isGone) rmSync(file, { force: true });
    else
      warnings.push(
        `a broker goes on queueing for the session ${clientId}: to end it, connect there with that client id and a clean session`,
      );
  }
  return warnings;
}
