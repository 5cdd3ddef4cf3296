// What a checkpoint holds that a changed topology has no use for. It is kept, and the user is told.
import type { Manifest } from '../storage/checkpoints/format.js';
import { type StateId, stateKey } from '../storage/checkpoints/store.js';
import type { Topology } from '../topology/graph.js';
import { hasLog, stepNameOf } from '../topology/layout.js';
import { stateIdOf } from './assembly.js';

/** One line for each stored state that no step of the topology can use. */
export function describeMisfits(topology: Topology, stored: Iterable<StateId>): string[] {
  return [...stored].flatMap((state) => {
    const name = stepNameOf(state.unit);
    const step = topology.steps.find((candidate) => candidate.name === name);
    const id = step && stateIdOf(topology, { id: state.unit, step: name });
    if (id && stateKey(id) === stateKey(state) && !!step.onEach === (name !== state.unit)) return [];
    const cause = step ? 'no longer fits that step' : 'belongs to no step of this topology';
    return `the state of "${state.unit}" (${state.operator}, version ${state.version}) ${cause}; it is kept, and used again if the step returns`;
  });
}

/** One line for each removed source, and for each removed buffer that was not read to its end. */
export function describeStrandedLogs({ steps }: Topology, { read, written }: Manifest): string[] {
  const units = [...new Set([...read.keys(), ...written.keys()])];
  const removed = units.filter(
    (unit) => !steps.some((step) => hasLog(step) && step.name === stepNameOf(unit)),
  );
  return removed.flatMap((unit) => {
    const end = written.get(unit)?.position;
    if (end === undefined)
      return `the source "${unit}" is no step of this topology; its log is kept, and a broker goes on queueing for it`;
    const unread = end - (read.get(unit)?.position ?? 0);
    if (unread <= 0) return [];
    return `the buffer "${unit}" is no step of this topology, and has ${unread} unread records; they are read if it returns`;
  });
}
