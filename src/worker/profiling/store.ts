// Profiles on disk: DIR/profiles/<device type>/<topology>/profile.json.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { replaceFile } from '../../platform/files.js';
import { VERSION } from '../../platform/installation.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { Bundle } from '../../api/bundle.js';
import type { Topology } from '../../api/graph.js';
import type { Finding } from './findings.js';

const FORMAT = 1;

const amount = z.number().min(0).max(1e12);
const profile = z.object({
  serviceMs: amount,
  cpuMs: amount,
  mainThreadMs: amount,
  selectivity: amount,
  inputBytes: amount,
  outputBytes: amount,
  ramBytes: amount,
});
const schema = z.object({
  version: z.literal(FORMAT),
  fingerprint: z.string(),
  thorough: z.boolean(),
  findings: z.array(
    z.union([
      z.object({ source: z.string(), bytes: amount }),
      z.object({ step: z.string(), implementation: z.string(), profile }),
      z.object({ problem: z.string() }),
    ]),
  ),
});

/** A step's options are hidden in closures, and its input depends on the steps before it: so all code counts. */
function fingerprintOf(bundle: Bundle, topology: Topology): string {
  // The bundler's comments hold paths, which depend on the working folder.
  const code = bundle.code.replace(/^\/\/ .*\n/gm, '');
  const steps = topology.steps.map((step) => [
    step.name,
    step.kind === 'operator' && allowedImplementations(step),
  ]);
  const [nodeMajor] = process.versions.node.split('.');
  return createHash('sha256')
    .update(JSON.stringify([VERSION, nodeMajor, steps]))
    .update(code)
    .digest('hex');
}

export class ProfileStore {
  readonly folder: string;
  readonly path: string;
  private readonly fingerprint: string;

  constructor(about: { dataDir: string; deviceType: string; bundle: Bundle; topology: Topology }) {
    this.folder = join(about.dataDir, 'profiles', about.deviceType, about.topology.name);
    this.path = join(this.folder, 'profile.json');
    this.fingerprint = fingerprintOf(about.bundle, about.topology);
  }

  /** Gives `undefined` for a file that is missing, damaged or of another version, so that it is measured again. */
  read(): { findings: Finding[]; thorough: boolean; stale: boolean } | undefined {
    try {
      const { findings, thorough, fingerprint } = schema.parse(JSON.parse(readFileSync(this.path, 'utf8')));
      return { findings, thorough, stale: fingerprint !== this.fingerprint };
    } catch {
      return undefined;
    }
  }

  write(findings: Finding[], { thorough }: { thorough: boolean }): Promise<void> {
    const content = { version: FORMAT, fingerprint: this.fingerprint, thorough, findings };
    return replaceFile(this.path, `${JSON.stringify(content, null, 2)}\n`);
  }
}
