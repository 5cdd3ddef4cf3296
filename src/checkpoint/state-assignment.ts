// State assignment: assembles tasks' snapshots into a checkpoint, and divides a checkpoint among workers for a restore.
import type { TaskOrder } from '../protocol/regions.js';
import { type Checkpoint, type StateId, stateKey } from '../stores/checkpoints/store.js';
import type { Graph } from '../api/graph.js';
import { type Region, stepOf, taskId, taskIdsOf, type Unit } from '../api/execution-graph.js';
import type { TaskSnapshot } from '../api/snapshot.js';

export function stateIdOf(topology: Graph, unit: Pick<Unit, 'id' | 'step'>): StateId | undefined {
  const step = stepOf(topology, unit);
  if (step.kind !== 'operator' || !step.operator.state) return undefined;
  return {
    unit: unit.id,
    operator: step.operator.name,
    version: step.operator.state.version ?? 1,
    pipe: step.pipe,
  };
}

export function assembleCheckpoint(
  topology: Graph,
  region: Region,
  snapshots: Map<string, TaskSnapshot>,
): Checkpoint {
  const checkpoint: Checkpoint = { states: [], read: new Map(), written: new Map() };
  for (const head of region.heads) checkpoint.read.set(head.id, snapshots.get(taskId(head, 0))!.read!);
  for (const unit of region.body) {
    if (unit.kind === 'buffer') checkpoint.written.set(unit.id, snapshots.get(taskId(unit, 0))!.written!);
    const id = stateIdOf(topology, unit);
    if (!id) continue;
    const states = taskIdsOf(unit).map((task) => snapshots.get(task)!.state!);
    const spilled = states.flatMap((state) => state.spilled ?? []);
    checkpoint.states.push({
      ...id,
      implementations: [...new Set(states.map(({ implementation }) => implementation))],
      chunks: states.flatMap(({ chunks }) => chunks),
      ...(spilled.length > 0 && { spilled }),
      ...(states[0]!.query && { query: states[0]!.query }),
    });
  }
  const added = [...snapshots.values()]
    .flatMap(({ letters }) => letters ?? [])
    .sort((a, b) => a.time - b.time);
  if (added.length > 0) checkpoint.letters = { added, maxBytes: topology.maxDeadLetterBytes };
  return checkpoint;
}

/** The part of a checkpoint that is assigned to one worker's tasks. State that does not fit its step stays in the store. */
export function assignState(
  topology: Graph,
  { states, read, written }: Checkpoint,
  tasks: TaskOrder[],
): Checkpoint {
  const fitting = new Set(tasks.flatMap(({ unit }) => stateIdOf(topology, unit) ?? []).map(stateKey));
  return {
    states: states.filter((state) => fitting.has(stateKey(state))),
    read: pick(read, tasks),
    written: pick(written, tasks),
  };
}

/** The entries for these tasks' units. */
export function pick<T>(byUnit: Map<string, T>, tasks: TaskOrder[]): Map<string, T> {
  return new Map(tasks.flatMap(({ unit: { id } }) => (byUnit.has(id) ? [[id, byUnit.get(id)!]] : [])));
}
