import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { FreshetError, messageOf } from '../platform/errors.js';
import { type Bundle, bundleFile, loadBundle } from '../api/bundle.js';
import type { Topology } from '../api/graph.js';
import { refuse } from '../api/validate.js';
import { SHIPPED, shippedNames } from './shipped-topologies.js';

export interface TopologyFile {
  /** The path or shipped name, as the user gave it. */
  source: string;
  topology: Topology;
  bundle: Bundle;
  /** The files that went into the bundle. */
  files: string[];
  /** When each file had last changed, just before it was read. */
  changedAt?: Map<string, number | undefined>;
}

/** `given` is a path, or the name of a shipped topology. */
function pathOf(given: string): string {
  if (statSync(given, { throwIfNoEntry: false })?.isFile()) return given;
  const shipped = join(SHIPPED, `${given.replace(/\.ts$/, '')}.ts`);
  if (/^[\w.-]+$/.test(given) && existsSync(shipped)) return shipped;
  throw new FreshetError(
    `there is no file ${given}; the shipped topologies are ${shippedNames().join(', ')}`,
  );
}

export async function readTopology(given: string): Promise<TopologyFile> {
  const { bundle, sources, changedAt } = await bundleFile(pathOf(given));
  const topology = await loadBundle(bundle);
  for (const step of topology.steps) {
    try {
      if (step.kind === 'operator') await step.operator.check?.();
    } catch (error) {
      refuse(step.name, messageOf(error));
    }
  }
  return { source: given, topology, bundle, files: sources, changedAt };
}
