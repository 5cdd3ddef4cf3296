// A topology on a particular set of nodes: its units, their tasks, and the regions that they form.
import { ensure } from '../platform/collections.js';
import { reachable, type GraphStep, type Graph } from './graph.js';

/** A step, or one node's copy of an `onEach` step. State and logs are kept under its id. */
export interface Unit {
  id: string;
  step: string;
  kind: GraphStep['kind'];
  parallelism: number;
  /** For an `onEach` step, the node that runs this copy. */
  copyOn?: string;
  /** `from` is the upstream unit's id, and `index` the position of that input in the step's `inputs`. */
  inputs: { from: string; index: number }[];
  /** The positions of the inputs that were left out of `inputs`, wholly or in part, because a log's node is away. */
  missingInputs?: number[];
}

/** The units between logs, which checkpoint, recover and feel backpressure together. */
export interface Region {
  id: string;
  /** The sources and buffers that the region reads. */
  heads: Unit[];
  /** The region's operators and sinks, and the buffers that it writes, each after its inputs. */
  body: Unit[];
}

export const taskId = (unit: Pick<Unit, 'id'>, instance: number): string => `${unit.id}#${instance}`;

export const taskIdsOf = (unit: Unit): string[] =>
  Array.from({ length: unit.parallelism }, (_, i) => taskId(unit, i));

/** The step's name in the id of a unit or a task. */
export const stepNameOf = (id: string): string => id.split(/[@#]/)[0]!;

export const unitsOf = (region: Region): Unit[] => [...region.heads, ...region.body];

export const hasLog = ({ kind }: Pick<Unit, 'kind'>): boolean => kind === 'source' || kind === 'buffer';

/** The id of a log's reader. It differs from the unit's id because a buffer's two sides are in different regions. */
export const readerOf = (unit: string): string => `<${unit}`;

/** The ids of everything that a region's checkpoints hold. */
export const scopeOf = ({ heads, body }: Region): string[] => [
  ...heads.map(({ id }) => readerOf(id)),
  ...body.map(({ id }) => id),
];

export function stepOf<S extends GraphStep>(topology: Graph<S>, unit: Pick<Unit, 'step'>): S {
  return topology.steps.find(({ name }) => name === unit.step)!;
}

/**
 * Makes the units. An `onEach` step gets a copy on every node with its tag. Between two steps with the same tag, tuples
 * stay on their node.
 */
export function expand(topology: Graph, nodesWith: (tag: string) => string[]): Unit[] {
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

/**
 * Splits units, given in topological order, into regions. A buffer is in one region's body and is a head of another.
 */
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
  const regionAt = (vertex: string) => ensure(regions, rootOf(vertex), () => ({ heads: [], body: [] }));
  for (const unit of units) {
    if (unit.kind !== 'source') regionAt(inputSideOf(unit)).body.push(unit);
    if (hasLog(unit)) regionAt(unit.id).heads.push(unit);
  }
  return [...regions.values()]
    .filter(({ heads }) => heads.length > 0)
    .map((parts) => ({ id: idOf(parts), ...parts }));
}

/** A region is named after its first head, so the name does not depend on which gateways are present. */
function idOf({ heads, body }: Omit<Region, 'id'>): string {
  const isOneNodesCopy = [...heads, ...body].every(({ copyOn }) => copyOn);
  return heads.map((head) => (isOneNodesCopy ? head.id : head.step)).sort()[0]!;
}

/** By unit: its number of instances, if that has been chosen at run time. */
export type Parallelism = ReadonlyMap<string, number>;

export const scaleUnits = (units: readonly Unit[], chosen: Parallelism): Unit[] =>
  units.map((unit) => (chosen.has(unit.id) ? { ...unit, parallelism: chosen.get(unit.id)! } : unit));

export const scaleRegion = (region: Region, chosen: Parallelism): Region => ({
  ...region,
  body: scaleUnits(region.body, chosen),
});

/** The part of a region that the chosen heads reach. */
export function reachedFrom(region: Region, heads: Unit[]): Region {
  const edges = region.body.flatMap(({ id, inputs }) => inputs.map(({ from }) => ({ from, to: id })));
  const starts = heads.map(({ id }) => id);
  const reached = reachable(starts, edges);
  const body = region.body
    .map((unit) => {
      const inputs = unit.inputs.filter(({ from }) => reached.has(from));
      const missingInputs = unit.inputs.filter(({ from }) => !reached.has(from)).map(({ index }) => index);
      return missingInputs.length > 0 ? { ...unit, inputs, missingInputs } : unit;
    })
    .filter(({ inputs }) => inputs.length > 0);
  return { id: region.id, heads, body };
}
