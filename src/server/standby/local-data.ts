// Finds what a job keeps in this server's data directory, and so what a standby would lack.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { GraphStep } from '../../api/graph.js';
import type { Job } from '../job/job.js';

/** Not counted: these belong to sources, whose logs already count as local data. */
const SESSIONS_FOLDER = 'mqtt-sessions';

export function hasEmbeddedStores(dataDir: string): boolean {
  const folder = join(dataDir, 'stores');
  return existsSync(folder) && readdirSync(folder).some((name) => name !== SESSIONS_FOLDER);
}

/** Embedded stores are shared by all topologies, so any step that reaches outside the stream may be using them. */
const mayUseStores = (step: GraphStep): boolean =>
  step.kind === 'operator' ? !!step.operator.effects : step.kind === 'sink' && !step.sink.publication;

/** `isComplete` is false while the job's local nodes may yet be given a log. */
export function localDataOf(
  { execution, state }: Job,
  hasStores: boolean,
): { what: string; isComplete: boolean } {
  const local = execution?.coordinator.membership.all.filter(({ spec }) => !spec.remote) ?? [];
  const logs = local.flatMap(({ session }) => session?.assignment?.logs ?? []).map(({ id }) => `"${id}"`);
  const mayRunHere = ({ on, onEach }: GraphStep): boolean =>
    local.some(({ tags }) => [undefined, ...tags].includes(on ?? onEach));
  const users = hasStores
    ? execution?.version.topology.steps.filter((step) => mayUseStores(step) && mayRunHere(step))
    : [];
  const parts = [
    logs.length > 0 && `the log of ${logs.join(', ')}`,
    users?.length && `embedded stores that ${users.map(({ name }) => `"${name}"`).join(', ')} may use`,
  ];
  return {
    what: parts.filter(Boolean).join(' and '),
    isComplete:
      state === 'running' && local.every(({ session, isDormant }) => isDormant || session?.assignment),
  };
}
