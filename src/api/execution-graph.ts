// A topology on a particular set of nodes: its units, their tasks, and the regions that they form.
import { ensure } from '../platform/collections.js';
import type { Step, Topology } from './graph.js';

/** A step, or one node's copy of an `onEach` step. State and logs are kept under its id. */
export interface Unit {
  id: string;
  step: string;
  kind: Step['kind'];
  parallelism: number;
  /** The node whose copy it is. */
  copyOn?: string;
  /** `index` is the place in the step's own inputs. */
  inputs: { from: string; index: number }[];
}

/** The units between logs, which checkpoint, recover and feel backpressure together. */
export interface Region {
  id: string;
  /** The sources and buffers that it reads. */
  heads: Unit[];
  /** Its operators and sinks, and the buffers that it writes, each after its inputs. */
  body: Unit[];
}

export const taskId = (unit: Pick<Unit, 'id'>, instance: number): string => `${unit.id}#${instance}`;

export const taskIdsOf = (unit: Unit): string[] =>
  Array.from({ length: unit.parallelism }, (_, i) => taskId(unit, i));

/** From the id of a unit or a task. */
export const stepNameOf = (id: string): string => id.split(/[@#]/)[0]!;

export const unitsOf = (region: Region): Unit[] => [...region.heads, ...region.body];

export const hasLog = ({ kind }: Pick<Unit, 'kind'>): boolean => kind === 'source' || kind === 'buffer';

/** A buffer's two sides are in different regions, so a log's reader has a name of its own. */
export const readerOf = (unit: string): string => `<${unit}`;

/** Names everything that a region's checkpoints hold. */
export const scopeOf = ({ heads, body }: Region): string[] => [
  ...heads.map(({ id }) => readerOf(id)),
  ...body.map(({ id }) => id),
];

export function stepOf(topology: Topology, unit: Pick<Unit, 'step'>): Step {
  return topology.steps.find(({ name }) => name === unit.step)!;
}

/** Gives each `onEach` step a copy on every node with its tag. Copies for one tag read from their own node. */
export function expand(topology: Topology, nodesWith: (tag: string) => string[]): Unit[] {
  const copies = new Map<string, { tag: string | undefined; units: Unit[] }>();
  for (const { name, kind, parallelism, onEach, inputs } of topology.steps) {
    const units = (onEach ? nodesWith(onEach) : [undefined]).map((node) => ({
      id: node ? `${name}@${node}` : name,
      step: name,
      kind,
      parallelism,
      ...(node && { copyOn: node }),
      inputs: inputs.flatMap(({ from }, index) => {
        const upstream = copies.get(from)!;
        const staysOnNode = onEach !== undefined && upstream.tag === onEach;
        return upstream.units
          .filter(({ copyOn }) => !staysOnNode || copyOn === node)
          .map(({ id }) => ({ from: id, index }));
      }),
    }));
    copies.set(name, { tag: onEach, units });
  }
  return [...copies.values()].flatMap(({ units }) => units);
}

/** Splits units, each after its inputs, into regions. A buffer is in the body of one and a head of another. */
export function regionsOf(units: readonly Unit[]): Region[] {
  const parents = new Map<string, string>();
  const rootOf = (vertex: string): string => {
    let root = vertex;
    while (parents.has(root)) root = parents.get(root)!;
    if (root !== vertex) parents.set(vertex, root);
    return root;
  };
  const inputSideOf = (unit: Unit): string => (unit.kind === 'buffer' ? `>${unit.id}` : unit.id);
  for (const unit of units) {
    for (const { from } of unit.inputs) {
      const [ours, theirs] = [rootOf(inputSideOf(unit)), rootOf(from)];
      if (ours !== theirs) parents.set(ours, theirs);
    }
  }

  const regions = new Map<string, Omit<Region, 'id'>>();
  const regionAt = (vertex: string): Omit<Region, 'id'> => {
    const root = rootOf(vertex);
    return ensure(regions, root, () => ({ heads: [], body: [] }));
  };
  for (const unit of units) {
    if (unit.kind !== 'source') regionAt(inputSideOf(unit)).body.push(unit);
    if (hasLog(unit)) regionAt(unit.id).heads.push(unit);
  }
  return [...regions.values()]
    .filter(({ heads }) => heads.length > 0)
    .map((parts) => ({ id: idOf(parts), ...parts }));
}

/** After its first head, and the same whichever gateways are present. */
function idOf({ heads, body }: Omit<Region, 'id'>): string {
  const isOneNodesCopy = [...heads, ...body].every(({ copyOn }) => copyOn);
  return heads.map((head) => (isOneNodesCopy ? head.id : head.step)).sort()[0]!;
}

/** The part of a region that the chosen heads reach. */
export function reachedFrom(region: Region, heads: Unit[]): Region {
  const reached = new Set(heads.map(({ id }) => id));
  const body: Unit[] = [];
  for (const unit of region.body) {
    const inputs = unit.inputs.filter(({ from }) => reached.has(from));
    if (inputs.length === 0) continue;
    reached.add(unit.id);
    body.push({ ...unit, inputs });
  }
  return { id: region.id, heads, body };
}
