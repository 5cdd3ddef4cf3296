import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { FreshetError, messageOf } from '../platform/errors.js';
import { type Bundle, bundleFile, loadBundle, unloadBundle } from '../api/bundle.js';
import type { Topology } from '../api/graph.js';
import { type JobGraph, jobGraphOf } from '../api/job-graph.js';
import { refuse } from '../api/validate.js';
import { SHIPPED, shippedNames } from './shipped-topologies.js';

export interface TopologyFile {
  /** The path or shipped name, as the user gave it. */
  source: string;
  topology: JobGraph;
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

/** Bundles a topology without running any of its code. */
export async function bundleTopology(given: string): Promise<Omit<TopologyFile, 'topology'>> {
  const { bundle, sources, changedAt } = await bundleFile(pathOf(given));
  return { source: given, bundle, files: sources, changedAt };
}

/** Runs a bundle in this process, and has its sources and operators check their options. */
export async function loadAndCheck(bundle: Bundle): Promise<Topology> {
  const topology = await loadBundle(bundle);
  for (const step of topology.steps) {
    try {
      if (step.kind === 'operator') await step.operator.check?.();
      if (step.kind === 'source') await step.source.check?.();
    } catch (error) {
      refuse(step.name, messageOf(error));
    }
  }
  return topology;
}

/** Bundles a topology, and loads it for a command that runs its code in this process. */
export async function loadTopology(given: string): Promise<{ topology: Topology; bundle: Bundle }> {
  const { bundle } = await bundleTopology(given);
  return { bundle, topology: await loadAndCheck(bundle) };
}

/** Bundles and checks a topology in this process, and keeps none of its code. `topicOverride` is the value of `--topic`. */
export async function readTopology(given: string, topicOverride?: string): Promise<TopologyFile> {
  const file = await bundleTopology(given);
  try {
    return { ...file, topology: jobGraphOf(await loadAndCheck(file.bundle), topicOverride) };
  } finally {
    unloadBundle(file.bundle);
  }
}
