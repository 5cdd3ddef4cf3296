// The file of `--placement`: a node for each of some tasks or steps.
import { z } from 'zod';
import type { NodeSpec } from '../coordinator/membership/cluster.js';
import type { Pins } from '../coordinator/placement/pins.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import type { Graph } from '../api/graph.js';
import { readJsonFile } from './cluster-file.js';

const nodesByName = z.record(z.string(), z.string('give the name of a node'));
const NAME = /^(?<step>[^@#]+)(?:@(?<copy>[^@#]+))?(?:#(?<instance>0|[1-9]\d*))?$/;

const listOf = (names: string[]): string => names.slice(0, 20).join(', ');

/** The file may also be the output of `plan --json`. With `warn`, an entry that does not fit is left out. */
export function readPlacementFile(
  path: string,
  topology: Graph,
  nodes: readonly NodeSpec[],
  warn?: (message: string) => void,
): Pins {
  try {
    const json = readJsonFile(path) as { placement?: unknown } | null;
    const given = typeof json?.placement === 'object' ? json.placement : json;
    if (!nodesByName.safeParse(given).success) {
      throw new Error(
        'it must be an object that gives a node for each task or step, as { "kalman#0": "fog" }',
      );
    }
    const pins = new Map(Object.entries(given as Record<string, string>));
    for (const [name, node] of pins) {
      try {
        check(name, node, topology, nodes);
      } catch (error) {
        if (!warn) throw error;
        warn(`placement file ${path}: ${messageOf(error)}; that entry is ignored`);
        pins.delete(name);
      }
    }
    return pins;
  } catch (error) {
    throw new FreshetError(`placement file ${path}: ${messageOf(error)}`);
  }
}

function check(name: string, id: string, { steps }: Graph, nodes: readonly NodeSpec[]): void {
  const { step: stepName, copy, instance = 0 } = NAME.exec(name)?.groups ?? {};
  const step = steps.find((each) => each.name === stepName);
  if (!step || (copy !== undefined && !step.onEach)) {
    throw new Error(
      `there is no task or step "${name}"; the steps are ${listOf(steps.map((each) => each.name))}`,
    );
  }
  const most = step.maxParallelism ?? step.parallelism;
  if (Number(instance) >= most) {
    throw new Error(
      `there is no task "${name}": step "${step.name}" has a parallelism of ${most > step.parallelism ? 'at most ' : ''}${most}`,
    );
  }
  if (step.onEach) {
    if (copy === id) return;
    throw new Error(`"${name}" cannot be placed: it runs on each node with the tag "${step.onEach}"`);
  }
  const node = nodes.find((each) => each.id === id);
  if (!node) {
    throw new Error(
      `"${name}" is placed on an unknown node "${id}"; the nodes are ${listOf(nodes.map((each) => each.id))}`,
    );
  }
  // A remote node brings tags of its own, so it is checked once it has joined.
  if (step.on && !node.remote && ![node.id, ...node.tags].includes(step.on)) {
    throw new Error(`"${name}" cannot be placed on ${id}: it needs a node with the tag "${step.on}"`);
  }
}
