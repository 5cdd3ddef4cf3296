// Which nodes a run has: the default three, `--nodes N`, or those of a `--cluster` file.
import { readFileSync, statSync } from 'node:fs';
import { z } from 'zod';
import type { NodeSpec } from '../coordinator/membership/cluster.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { parseJsonFile } from '../platform/json.js';
import { describeIssues } from '../api/declaration.js';
import type { Graph } from '../api/graph.js';
import { nameSchema } from '../api/options.js';
import type { LinkSpec } from '../transport/links.js';

export const MAX_LOCAL_NODES = 64;
const MAX_FILE_BYTES = 4 * 2 ** 20;
const DEFAULT_NODES = ['edge', 'fog', 'cloud'];

const percentage = z.number().gt(0).max(100);

/** The limits on a node's settings, for a cluster file and for `freshet node`. */
export const nodeSettings = z.strictObject({
  timeoutMs: z.int().min(500).max(3_600_000).optional(),
  compress: z.boolean().optional(),
  cpuThreshold: percentage.optional(),
  ramThreshold: percentage.optional(),
  uplinkMbps: z.number().positive().optional(),
  uplinks: z.int().min(1).optional(),
});

const link = z.strictObject({
  from: nameSchema,
  to: nameSchema,
  delayMs: z.number().min(0).max(60_000).optional(),
  mbps: z.number().positive().optional(),
});

const fileSchema = z.strictObject({
  nodes: z.array(
    nodeSettings.extend({
      id: nameSchema,
      tags: z.array(nameSchema).default([]),
      remote: z.boolean().default(false),
    }),
  ),
  links: z.array(link).default([]),
});

export interface ClusterSetup {
  nodes: NodeSpec[];
  links: LinkSpec[];
}

/** At most one field is given. With neither, the cluster has the default nodes. */
export interface ClusterConfig {
  nodeCount?: number;
  clusterFile?: string;
}

export function missingKeyError(): FreshetError {
  return new FreshetError(
    'remote nodes need a cluster key: make one with `freshet key`, and give it to each machine as FRESHET_KEY or --key-file',
  );
}

export function clusterSetupFrom({ nodeCount, clusterFile }: ClusterConfig, topology: Graph): ClusterSetup {
  if (clusterFile !== undefined) return readClusterFile(clusterFile);
  const local = (id: string, tags: string[] = []): NodeSpec => ({ id, tags, remote: false, settings: {} });
  if (nodeCount === undefined) return { nodes: DEFAULT_NODES.map((id) => local(id)), links: [] };
  const tags = topology.steps.flatMap(({ on }) => on ?? []);
  // Only the first node gets the `onEach` tags, since copies of a source on one machine would read the same input.
  const firstOnly = topology.steps.flatMap(({ onEach }) => onEach ?? []);
  const specs = Array.from({ length: nodeCount }, (_, i) =>
    local(`node${i + 1}`, i ? tags : [...tags, ...firstOnly]),
  );
  return { nodes: specs, links: [] };
}

export function readJsonFile(path: string): unknown {
  if (statSync(path).size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES} bytes`);
  return parseJsonFile(readFileSync(path));
}

export function readClusterFile(path: string): ClusterSetup {
  try {
    const parsed = fileSchema.safeParse(readJsonFile(path));
    if (!parsed.success) throw new Error(describeIssues(parsed.error));
    const nodes = parsed.data.nodes.map(({ id, tags, remote, ...settings }) => ({
      id,
      tags,
      remote,
      settings,
    }));
    return checked({ nodes, links: parsed.data.links });
  } catch (error) {
    throw new FreshetError(`cluster file ${path}: ${messageOf(error)}`);
  }
}

function checked(cluster: ClusterSetup): ClusterSetup {
  const local = new Set(cluster.nodes.filter(({ remote }) => !remote).map(({ id }) => id));
  const seen = new Set<string>();
  for (const { id } of cluster.nodes) {
    if (seen.has(id)) throw new Error(`two nodes are named "${id}"`);
    if (id === 'coordinator') throw new Error('"coordinator" cannot name a node');
    seen.add(id);
  }
  if (local.size > MAX_LOCAL_NODES) throw new Error(`it has over ${MAX_LOCAL_NODES} local nodes`);
  const unknown = cluster.links.flatMap(({ from, to }) => [from, to]).find((id) => !local.has(id));
  if (unknown) throw new Error(`a link names "${unknown}", which is not a local node`);
  const pairs = new Set<string>();
  for (const { from, to } of cluster.links) {
    const pair = [from, to].sort().join(' and ');
    if (from === to) throw new Error(`a link joins "${from}" to itself`);
    if (pairs.has(pair)) throw new Error(`two links join ${pair}; a link goes both ways`);
    pairs.add(pair);
  }
  return cluster;
}
