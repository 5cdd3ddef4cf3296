// The MQTT sessions that a restored directory's sources have on outside brokers. A session has one client, so a copy
// that used the original's session would take its input away. The embedded broker's sessions are part of the copy.
import { readdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { logIdAmong } from '../../log/log-id.js';
import { replaceFile, syncFolder } from '../../platform/files.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { EMBEDDED_BROKER_ID } from '../../transport/mqtt/settings.js';
import { FIRST_NAME } from '../../worker/logs/log-directory.js';
import { sessionsIn, type StoredSession } from '../../worker/mqtt-sessions.js';
import { surveyOf } from './survey.js';

/** The end of a client id that Freshet derived from the source's first name and its log's id. */
const DERIVED_ID = /freshet[0-9a-f]{16}$/;

function outsideSessionsIn(dataDir: string): StoredSession[] {
  return surveyOf(dataDir)
    .sessions.flatMap((folder) => sessionsIn(join(dataDir, folder)))
    .filter(({ broker }) => broker !== EMBEDDED_BROKER_ID);
}

const idsOf = (sessions: StoredSession[]): string => sessions.map(({ clientId }) => clientId).join(', ');

export function warnOfSessions(dataDir: string): Promise<string[]> {
  const sessions = outsideSessionsIn(dataDir);
  const warning =
    `its sources will take over the original's sessions on outside brokers (${idsOf(sessions)}), with what is ` +
    'queued there. If the original is to go on running, restore with --as-copy instead';
  return Promise.resolve(sessions.length > 0 ? [warning] : []);
}

/** Gives each source a new client id, by changing the first name that its log records. Returns what to tell the user. */
export async function separateSessions(dataDir: string): Promise<string[]> {
  const logs = surveyOf(dataDir).logs.map((path) => join(dataDir, path));
  const [separated, shared]: [StoredSession[], StoredSession[]] = [[], []];
  for (const session of outsideSessionsIn(dataDir)) {
    const { clientId, logId, file } = session;
    if (!logId || !DERIVED_ID.test(clientId)) {
      shared.push(session);
      continue;
    }
    // A source ends the session that this file names, if that is no longer its own.
    rmSync(file);
    await syncFolder(dirname(file));
    const log = logs.find((folder) => logIdAmong(readdirSync(folder)) === logId);
    if (!log) continue;
    for (const name of readdirSync(log)) if (name.startsWith(FIRST_NAME)) rmSync(join(log, name));
    await replaceFile(join(log, `${FIRST_NAME}copy-${randomName(systemRandom)}`), '');
    separated.push(session);
  }
  const warnings: string[] = [];
  if (separated.length > 0) {
    warnings.push(
      `this is a copy, so its sources start new sessions on outside brokers, and leave the original's (${idsOf(separated)}) alone. ` +
        'To replace the original, stop it and restore again without --as-copy',
    );
  }
  if (shared.length > 0) {
    warnings.push(
      `the client ids ${idsOf(shared)} are still the original's: change them in the topology before this copy runs beside it`,
    );
  }
  return warnings;
}
