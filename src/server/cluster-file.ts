// Which nodes a run has: the default three, `--nodes N`, or those of a `--cluster` file.
import { readFileSync, statSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { z } from 'zod';
import type { NodeSpec } from '../coordinator/cluster.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { decodeText } from '../platform/text.js';
import { describeIssues } from '../api/declaration.js';
import type { Topology } from '../api/graph.js';
import { nameSchema } from '../api/options.js';
import type { LinkSpec } from '../transport/links.js';
import { integerIn } from '../cli/flags.js';
import { nodeSettings } from '../cli/node-settings.js';

const MAX_LOCAL_NODES = 64;
const MAX_FILE_BYTES = 4 * 2 ** 20;
const DEFAULT_NODES = ['edge', 'fog', 'cloud'];

const link = z.strictObject({
  from: nameSchema,
  to: nameSchema,
  delayMs: z.number().min(0).max(60_000).optional(),
  mbps: z.number().positive().optional(),
});

const clusterFile = z.strictObject({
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

export interface ClusterFlags {
  nodes?: number;
  cluster?: string;
}

export function addClusterFlags(command: Command): Command {
  const nodes = new Option(
    '--nodes <n>',
    'n local nodes, each with every tag; with 1, everything shares one process',
  );
  return command
    .addOption(nodes.argParser(integerIn(1, MAX_LOCAL_NODES)).conflicts('cluster'))
    .option('--cluster <file>', 'the nodes and links, as JSON (default: local nodes edge, fog and cloud)');
}

export function clusterSetupFrom({ nodes, cluster }: ClusterFlags, topology: Topology): ClusterSetup {
  if (cluster !== undefined) return readClusterFile(cluster);
  const local = (id: string, tags: string[] = []): NodeSpec => ({ id, tags, remote: false, settings: {} });
  if (nodes === undefined) return { nodes: DEFAULT_NODES.map((id) => local(id)), links: [] };
  const tags = topology.steps.flatMap(({ on }) => on ?? []);
  // Copies of a source on one machine would each read the same input.
  const firstOnly = topology.steps.flatMap(({ onEach }) => onEach ?? []);
  const specs = Array.from({ length: nodes }, (_, i) =>
    local(`node${i + 1}`, i ? tags : [...tags, ...firstOnly]),
  );
  return { nodes: specs, links: [] };
}

export function readJsonFile(path: string): unknown {
  if (statSync(path).size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES} bytes`);
  return JSON.parse(decodeText(readFileSync(path)));
}

export function readClusterFile(path: string): ClusterSetup {
  try {
    const parsed = clusterFile.safeParse(readJsonFile(path));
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

function checked(layout: ClusterSetup): ClusterSetup {
  const local = new Set(layout.nodes.filter(({ remote }) => !remote).map(({ id }) => id));
  const seen = new Set<string>();
  for (const { id } of layout.nodes) {
    if (seen.has(id)) throw new Error(`two nodes are named "${id}"`);
    if (id === 'coordinator') throw new Error('"coordinator" cannot name a node');
    seen.add(id);
  }
  if (local.size > MAX_LOCAL_NODES) throw new Error(`it has over ${MAX_LOCAL_NODES} local nodes`);
  const stranger = layout.links.flatMap(({ from, to }) => [from, to]).find((id) => !local.has(id));
  if (stranger) throw new Error(`a link names "${stranger}", which is not a local node`);
  const pairs = new Set<string>();
  for (const { from, to } of layout.links) {
    const pair = [from, to].sort().join(' and ');
    if (from === to) throw new Error(`a link joins "${from}" to itself`);
    if (pairs.has(pair)) throw new Error(`two links join ${pair}; a link goes both ways`);
    pairs.add(pair);
  }
  return layout;
}
